from typing import Any

from workbench.background.views import cancel_task
from workbench.wiring import Context


def tool(task_id: str, *, ctx: Context) -> Any:
    return cancel_task(task_id, ctx)
