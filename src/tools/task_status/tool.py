from typing import Any, Literal

from workbench.background.tools import TaskTools
from workbench.runs.context import CallContext


def tool(
    action: Literal["list", "get"],
    task_id: str | None = None,
    *,
    ctx: CallContext,
    task_tools: TaskTools,
) -> Any:
    return task_tools.task_status(action, task_id, ctx)
