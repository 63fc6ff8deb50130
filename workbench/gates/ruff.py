"""Gate: ruff finds no defect. Style is not judged."""

from workbench.gates.analysis.linter import (
    RISKY,
    UNSAFE,
    WARN_ONLY,
    RuffDiagnostic,
    format_diagnostics,
    lint,
)
from workbench.gates.analysis.sources import compiles, is_test
from workbench.gates.context import GateContext
from workbench.gates.report import NO_CODE, UNCOMPILED, Finding, Verdict, judge

_BY_NAME = "Import each name that the code uses, so that it can be checked."
_FIXES = {
    "F403": _BY_NAME,
    "F405": _BY_NAME,
    "F631": "Remove the parentheses: a tuple is always true.",
    "F811": "Remove or rename one of the two.",
    "F821": "Import or define it, or correct the spelling.",
    "F823": "Assign it before this line, or rename the local variable.",
    "B006": "Default to None and make the value inside the function.",
    "B011": "Raise an exception instead.",
    "B015": "Put `assert` in front of it, or remove it.",
    "B017": "Name the exception that is expected, such as ValueError.",
    "E722": "Name the exceptions to catch.",
}


def check(context: GateContext) -> Verdict:
    if not context.new.is_code:
        return NO_CODE
    if not compiles(context):
        return UNCOMPILED
    found = [each for each in context.once(lint) if each.code not in UNSAFE | RISKY]
    return judge(map(_finding, found), output=format_diagnostics(found))


def _finding(found: RuffDiagnostic) -> Finding:
    fix = _FIXES.get(found.code) or f"{found.fix or 'Rewrite this line'}."
    if found.code == "F821" and found.message.endswith("`tool`"):
        fix = "Add `from tool import tool` at the top of the file."
    # A star import hides undefined names from ruff. In a test, running it finds them anyway.
    starred_test = found.code in ("F403", "F405") and is_test(found.file)
    return found.finding(fix, "warning" if found.code in WARN_ONLY or starred_test else "error")
