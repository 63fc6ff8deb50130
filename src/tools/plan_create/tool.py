from typing import Any

from workbench.builtins.plans import PlanTools
from workbench.runs.context import CallContext


def tool(goal: str, *, ctx: CallContext, plan_tools: PlanTools) -> Any:
    return plan_tools.create(goal, ctx)
