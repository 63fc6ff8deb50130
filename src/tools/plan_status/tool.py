from typing import Any

from workbench.builtins.plans import PlanTools
from workbench.runs.context import CallContext


def tool(plan_id: str | None = None, *, ctx: CallContext, plan_tools: PlanTools) -> Any:
    return plan_tools.status(plan_id, ctx)
