from typing import Any, Literal

from workbench.builtins.delegation import DelegatedTask, delegate_task
from workbench.runs.context import CallContext
from workbench.workspace.settings.schema import Settings
from workbench.workspace.templates import Templates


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
    ctx: CallContext,
    settings: Settings,
    templates: Templates,
) -> Any:
    fields = {name: value for name, value in locals().items() if name in DelegatedTask.model_fields}
    return delegate_task(fields, ctx, settings, templates)
