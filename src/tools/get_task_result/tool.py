from typing import Any

from workbench.background.views import get_task_result
from workbench.wiring import Context


def tool(task_id: str, wait: float = 30, *, ctx: Context) -> Any:
    return get_task_result(task_id, wait, ctx)
