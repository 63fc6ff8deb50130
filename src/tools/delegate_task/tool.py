from typing import Any, Literal

from workbench.builtins.delegation import delegate_task
from workbench.wiring import Context


def tool(
    task: str,
    context: str = "",
    response_format: Literal["text", "json", "code", "markdown"] = "text",
    json_schema: str | dict[str, Any] | None = None,
    provider: str | None = None,
    model: str | None = None,
    timeout: int = 60,
    temperature: float = 0.7,
    use_tools: bool = True,
    *,
    ctx: Context,
) -> Any:
    return delegate_task({name: value for name, value in locals().items() if name != "ctx"}, ctx)
