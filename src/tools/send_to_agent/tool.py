from typing import Any, Literal

from workbench.background.inbox import Inboxes
from workbench.wiring import Context


def tool(
    target_agent: str,
    message: str,
    priority: Literal["high", "normal", "low"] = "normal",
    *,
    ctx: Context,
) -> Any:
    return ctx.parts.service(Inboxes).send(target_agent, message, priority, ctx)
