from typing import Any, Literal

from workbench.background.views import task_status
from workbench.wiring import Context


def tool(action: Literal["list", "get"], task_id: str | None = None, *, ctx: Context) -> Any:
    return task_status(action, task_id, ctx)
