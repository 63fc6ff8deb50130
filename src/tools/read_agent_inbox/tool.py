from typing import Any

from workbench.background.inbox import Inboxes
from workbench.wiring import Context


def tool(unread_only: bool = False, limit: int = 10, *, ctx: Context) -> list[dict[str, Any]]:
    return ctx.parts.service(Inboxes).read(unread_only, limit, ctx)
