from typing import Any, Literal

from workbench.background.tools import TaskTools
from workbench.runs.context import CallContext


def tool(
    status: Literal["all", "running", "waiting", "completed", "failed", "cancelled"] = "all",
    *,
    ctx: CallContext,
    task_tools: TaskTools,
) -> list[dict[str, Any]]:
    return task_tools.list_tasks(status, ctx)
