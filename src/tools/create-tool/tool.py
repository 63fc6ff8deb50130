from collections.abc import Callable
from typing import Any, Literal

from workbench.drafting.create_tool import create
from workbench.drafting.drafter import Drafter
from workbench.runs.context import CallContext


def tool(
    name: str,
    description: str,
    requirements: str = "",
    tool_type: Literal["python", "instruction"] = "python",
    call: dict[str, Any] | None = None,
    examples: list[dict[str, Any]] | None = None,
    *,
    ctx: CallContext,
    drafter: Callable[[CallContext], Drafter],
) -> str:
    return create(drafter(ctx), name, description, requirements, tool_type, call, examples or ())
