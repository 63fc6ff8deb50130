from typing import Any, Literal

from workbench.capabilities.tasks.views import list_tasks
from workbench.parts import Context


def tool(
    status: Literal["all", "running", "waiting", "completed", "failed", "cancelled"] = "all",
    *,
    ctx: Context,
) -> list[dict[str, Any]]:
    return list_tasks(status, ctx)
