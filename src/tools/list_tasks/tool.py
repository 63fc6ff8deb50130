from typing import Any, Literal

from workbench.background.views import list_tasks
from workbench.wiring import Context


def tool(
    status: Literal["all", "running", "waiting", "completed", "failed", "cancelled"] = "all",
    *,
    ctx: Context,
) -> list[dict[str, Any]]:
    return list_tasks(status, ctx)
