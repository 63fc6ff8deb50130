from typing import Any, Literal

from workbench.background.inbox import Inboxes
from workbench.runs.context import CallContext


def tool(
    target_agent: str,
    message: str,
    priority: Literal["high", "normal", "low"] = "normal",
    *,
    ctx: CallContext,
    inboxes: Inboxes,
) -> Any:
    return inboxes.send(target_agent, message, priority, ctx)
