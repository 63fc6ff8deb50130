from typing import Any

from workbench.capabilities.tasks.views import get_task_status
from workbench.parts import Context


def tool(task_id: str, *, ctx: Context) -> Any:
    return get_task_status(task_id, ctx)
