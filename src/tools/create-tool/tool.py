from typing import Literal

from workbench.forge.creating import create
from workbench.forge.drafting import Forge
from workbench.parts import Context


def tool(
    name: str,
    description: str,
    requirements: str,
    tool_type: Literal["python", "instruction"] = "python",
    *,
    ctx: Context,
) -> str:
    return create(Forge(ctx, ctx.parts.staging), name, description, requirements, tool_type)
