"""Tells the caller what was staged, where it lies and what comes next."""

from workbench.display import one_line
from workbench.drafting.drafter import Drafter, failures
from workbench.errors import ToolError
from workbench.proposals.proposal import Proposal

_SHOWN = 5


def report_outcome(drafter: Drafter, template: str, proposal: Proposal, **variables: object) -> str:
    """The result of a call. A proposal that fails a gate fails the call, with the same text."""
    folder = proposal.folder.relative_to(drafter.workspace.root).as_posix()
    changes = (each for each in drafter.staging.changes(proposal) if each.status != "unchanged")
    report = proposal.report
    gates = {gate.name: gate for gate in report.gates} if report else {}
    warned = (gate for gate in gates.values() if gate.status == "warning")
    warnings = [str(each) for gate in warned if gate.name != "duplicates" for each in gate.findings]
    text = drafter.render(
        template,
        proposal=proposal,
        paths=[f"{folder}/{change.path}" for change in changes],
        gates=gates,
        problems=[one_line(each, 400) for each in failures(report)[:_SHOWN]] if report else [],
        warnings=[one_line(each, 400) for each in warnings[:_SHOWN]],
        **variables,
    )
    if proposal.state == "failed":
        raise ToolError(text)
    return text
