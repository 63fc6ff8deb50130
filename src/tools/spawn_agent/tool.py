from typing import Any

from workbench.background.views import spawn_agent
from workbench.wiring import Context


def tool(
    task: str,
    context: str = "",
    model: str | None = None,
    tools: list[str] | None = None,
    *,
    ctx: Context,
) -> Any:
    return spawn_agent(task, context, model, tools, ctx)
