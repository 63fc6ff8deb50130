from typing import Any, Literal

from workbench.capabilities.tasks.inbox import Inboxes
from workbench.parts import Context


def tool(
    target_agent: str,
    message: str,
    priority: Literal["high", "normal", "low"] = "normal",
    *,
    ctx: Context,
) -> Any:
    return ctx.parts.service(Inboxes).send(target_agent, message, priority, ctx)
