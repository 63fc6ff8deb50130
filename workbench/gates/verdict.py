"""What one gate concludes. The gatekeeper adds the gate's name."""

from collections.abc import Iterable
from dataclasses import dataclass

from workbench.gates.report import Finding, GateStatus, ReplayedCall
from workbench.workspace.display import counted


@dataclass(frozen=True)
class Verdict:
    status: GateStatus
    summary: str = ""
    findings: tuple[Finding, ...] = ()
    output: str = ""
    calls: tuple[ReplayedCall, ...] = ()


NO_CODE = Verdict("skipped", "no code that runs")
UNREADABLE = Verdict("skipped", "the skill gate must pass first")
UNCOMPILED = Verdict("skipped", "the code must compile first")


def judge(findings: Iterable[Finding], summary: str = "", output: str = "") -> Verdict:
    """An error fails the gate and a warning does not. Errors are listed first."""
    ordered = tuple(sorted(dict.fromkeys(findings), key=lambda each: each.severity != "error"))
    errors = sum(finding.severity == "error" for finding in ordered)
    counts = [(errors, "error"), (len(ordered) - errors, "warning")]
    summary = summary or ", ".join(counted(number, noun) for number, noun in counts if number)
    status: GateStatus = "failed" if errors else "warning" if ordered else "passed"
    return Verdict(status, summary, ordered, output)
