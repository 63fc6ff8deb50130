from typing import Any

from workbench.builtins.planning import plans
from workbench.wiring import Context


def tool(goal: str, *, ctx: Context) -> Any:
    return plans.create(goal, ctx)
