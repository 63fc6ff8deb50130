from typing import Any

from workbench.background.views import get_task_status
from workbench.wiring import Context


def tool(task_id: str, *, ctx: Context) -> Any:
    return get_task_status(task_id, ctx)
