from typing import Literal

from workbench.drafting.creating import create
from workbench.wiring import Context


def tool(
    name: str,
    description: str,
    requirements: str,
    tool_type: Literal["python", "instruction"] = "python",
    *,
    ctx: Context,
) -> str:
    return create(ctx.parts.drafter(ctx), name, description, requirements, tool_type)
