from typing import Any

from workbench.background.inbox import Inboxes
from workbench.runs.context import CallContext


def tool(
    unread_only: bool = False, limit: int = 10, *, ctx: CallContext, inboxes: Inboxes
) -> list[dict[str, Any]]:
    return inboxes.read(unread_only, limit, ctx)
