from typing import Any

from workbench.background.tools import TaskStarter
from workbench.runs.context import CallContext


def tool(
    task: str,
    context: str = "",
    model: str | None = None,
    tools: list[str] | None = None,
    *,
    ctx: CallContext,
    task_starter: TaskStarter,
) -> Any:
    return task_starter.spawn_agent(task, context, model, tools, ctx)
