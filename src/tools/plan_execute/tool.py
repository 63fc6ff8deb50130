from typing import Any

from workbench.builtins.planning import plans
from workbench.wiring import Context


def tool(plan_id: str | None = None, *, ctx: Context) -> Any:
    return plans.execute(plan_id, ctx)
