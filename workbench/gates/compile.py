"""Gate: every Python file compiles."""

from workbench.gates.analysis.sources import syntax_errors
from workbench.gates.context import GateContext
from workbench.gates.report import NO_CODE, Verdict, judge


def check(context: GateContext) -> Verdict:
    return judge(context.once(syntax_errors)) if context.new.is_code else NO_CODE
