from typing import Any

from workbench.background.tools import TaskTools
from workbench.runs.context import CallContext


def tool(task_id: str, *, ctx: CallContext, task_tools: TaskTools) -> Any:
    return task_tools.cancel_task(task_id, ctx)
