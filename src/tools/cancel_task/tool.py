from typing import Any

from workbench.capabilities.tasks.views import cancel_task
from workbench.parts import Context


def tool(task_id: str, *, ctx: Context) -> Any:
    return cancel_task(task_id, ctx)
