from typing import Any

from workbench.capabilities.planning import plans
from workbench.parts import Context


def tool(goal: str, *, ctx: Context) -> Any:
    return plans.create(goal, ctx)
