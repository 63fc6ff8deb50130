from typing import Any

from workbench.background.tools import TaskTools
from workbench.runs.context import CallContext


def tool(task_id: str, wait: float = 30, *, ctx: CallContext, task_tools: TaskTools) -> Any:
    return task_tools.get_task_result(task_id, wait, ctx)
