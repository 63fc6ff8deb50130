from typing import Any

from workbench.capabilities.planning import plans
from workbench.parts import Context


def tool(plan_id: str | None = None, *, ctx: Context) -> Any:
    return plans.execute(plan_id, ctx)
