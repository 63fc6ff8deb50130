"""Gate: ruff's security rules find nothing."""

from workbench.gates.compile import compiles
from workbench.gates.context import GateContext
from workbench.gates.linter import RISKY, UNSAFE, lint, listing
from workbench.gates.verdict import NO_CODE, UNCOMPILED, Verdict, judge


def check(subject: GateContext) -> Verdict:
    if not subject.new.is_code:
        return NO_CODE
    if not compiles(subject):
        return UNCOMPILED
    fixes = UNSAFE | RISKY
    found = [each for each in subject.once(lint) if each.code in fixes]
    findings = [
        each.finding(fixes[each.code], "error" if each.code in UNSAFE else "warning")
        for each in found
    ]
    return judge(findings, output=listing(found))
