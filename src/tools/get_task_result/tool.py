from typing import Any

from workbench.capabilities.tasks.views import get_task_result
from workbench.parts import Context


def tool(task_id: str, wait: float = 30, *, ctx: Context) -> Any:
    return get_task_result(task_id, wait, ctx)
