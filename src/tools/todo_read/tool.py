from typing import Literal

from workbench.builtins.todo import Todos
from workbench.wiring import Context


def tool(
    status_filter: Literal["pending", "in_progress", "completed", "cancelled"] | None = None,
    *,
    ctx: Context,
) -> list[dict[str, str]]:
    return ctx.parts.service(Todos).read(ctx.scope, status_filter)
