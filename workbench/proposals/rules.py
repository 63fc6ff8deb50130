"""When a proposal may be promoted, by a person or by policy, and what its commit then records."""

from pathlib import PurePosixPath

from workbench.errors import InputError, RefusedError
from workbench.ledger.entry import Entry, trailer_text
from workbench.proposals.proposal import Proposal

_REFERENCES = {".md", ".txt"}


def matches_digest(digest: str, prefix: str) -> bool:
    if prefix != digest and len(prefix) < 7:
        raise InputError(f"'{prefix}' is too short for a digest. Give 7 characters or more.")
    return digest.startswith(prefix)


def require_digest(proposal: Proposal, digest: str | None) -> None:
    """Refuses unless the content is still what the reviewer was looking at."""
    if digest is not None and not matches_digest(proposal.digest, digest):
        raise RefusedError(
            f"{proposal.name} is now {proposal.digest[:12] or 'unreadable'}, not {digest[:12]}: "
            f"it changed after you looked. Review it again: workbench staged {proposal.name}"
        )


def require_promotable(action: str, proposal: Proposal, waive: str | None) -> Entry:
    """The ledger entry that approves the proposal. Raises RefusedError if none may."""
    name, report = proposal.name, proposal.report
    if waive is not None and not trailer_text(waive):
        raise InputError("A waiver needs a reason, which the commit records.")
    again = f"Run the gates with: workbench gate {name}"
    if report is None:
        why = "was edited after its gates ran" if proposal.edited else "has not been gated"
        raise RefusedError(f"{name} {why}. {again}")
    if proposal.stale:
        raise RefusedError(f"{name} is stale: the live tool changed after its gates ran. {again}")
    if proposal.spec is None:
        message = f"{name} cannot be read as a tool, and no waiver would make it run. Fix it first."
        raise RefusedError(message, report)
    failed = [gate.name for gate in report.gates if gate.status == "failed"]
    if failed and waive is None:
        raise RefusedError(
            f"{name} failed {'these gates' if failed[1:] else 'a gate'}: {', '.join(failed)}. "
            f"Fix it, or take responsibility with: workbench {action} {name} --waive REASON",
            report,
        )
    if any(gate.status == "waiting" for gate in report.gates):
        message = f"The gates of {name} wait for your agreement. Give it: workbench approve {name}"
        raise RefusedError(message, report, waiting=True)
    return ledger_entry(action, proposal, waiver=waive if failed and waive else "")


def ledger_entry(action: str, proposal: Proposal, *, waiver: str = "", reason: str = "") -> Entry:
    gates = proposal.report.gates if proposal.report else ()
    return Entry(
        action,
        proposal.name,
        proposal.digest,
        previous=proposal.base or "",
        origin=proposal.origin.kind,
        model=proposal.origin.model,
        run=proposal.origin.run,
        gates=", ".join(f"{gate.name}={gate.status}" for gate in gates),
        waiver=waiver,
        reason=reason,
    )


def commit_details(proposal: Proposal) -> dict[str, object]:
    """The variables of the commit message's template."""
    spec, report = proposal.spec, proposal.report
    grants = report.widened if report and proposal.base else spec and spec.permissions.grants()
    return {
        "description": spec.description if spec else "",
        "purpose": proposal.origin.reason,
        "grants": ", ".join(grants or ()),
        "edited": "yes" if proposal.edited and not proposal.origin.typed_by_person else "",
    }


def policy_allows(proposal: Proposal, files: list[str]) -> bool:
    """Only a new instruction from create-tool, not pinned, with no code and no warning."""
    spec = proposal.spec
    return (
        proposal.origin.kind == "create-tool"
        and not proposal.edited
        and proposal.base is None
        and proposal.state == "passed"
        and spec is not None
        and spec.type == "instruction"
        and not (spec.pinned or spec.dependencies)
        and all(PurePosixPath(name).suffix.lower() in _REFERENCES for name in files)
    )
