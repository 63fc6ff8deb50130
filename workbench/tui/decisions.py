"""The decisions that ask for a `y` first. Each is bound to the digest that was on screen."""

from collections.abc import Callable
from functools import cache, partial

from workbench.catalog.spec import ToolSpec
from workbench.proposals.proposal import Proposal
from workbench.proposals.review import PendingCommit
from workbench.proposals.rules import RefusedError
from workbench.tui.desk import Desk
from workbench.tui.dialogs.confirm import Confirm
from workbench.tui.jobs import Progress
from workbench.tui.text.ink import FAINT, WARN, joined
from workbench.tui.text.lines import BLANK, Line, prose


def promote(desk: Desk, proposal: Proposal, waive: str | None = None) -> None:
    review, name = desk.workbench.parts.review, proposal.name
    prepare = partial(review.prepare_promotion, name, proposal.digest, waive)
    _confirm_commit(desk, name, ("Promote", "Promoting", "Promoted"), prepare)


def adopt(desk: Desk, name: str, digest: str) -> None:
    prepare = partial(desk.workbench.parts.review.prepare_adoption, name, digest)
    _confirm_commit(desk, name, ("Accept", "Accepting", "Accepted"), prepare)


def roll_back(desk: Desk, name: str, live: str | None, to: str | None = None) -> None:
    """`live` is the version that the reviewer saw as live, and `to` is a digest to restore."""
    parts = desk.workbench.parts

    def describe() -> list[Line]:
        standing = parts.ledger.standing(name)
        if to:
            effect = f"Version {to[:12]} of {name} becomes the live one again."
        elif standing and not standing.by_person and standing.digest == live:
            effect = f"Policy's promotion is undone, and {name} leaves the catalog."
        else:
            effect = f"The last approved version of {name} before this one becomes live again."
        return [
            prose(effect),
            prose("This is a new commit, and History keeps every version.", FAINT),
        ]

    def decide(_: Progress) -> str:
        with parts.ledger.locked():
            _require_live(desk, name, live)
            return parts.ledger.rollback(name, to)

    _confirm(desk, name, ("Roll back", "Rolling back", "Rolled back"), describe, decide)


def retire(desk: Desk, name: str, live: str | None) -> None:
    ledger = desk.workbench.parts.ledger
    lines = [prose(f"{name} leaves the catalog."), prose("History can bring it back.", FAINT)]

    def decide(_: Progress) -> str:
        with ledger.locked():
            _require_live(desk, name, live)
            return ledger.retire(name)

    _confirm(desk, name, ("Retire", "Retiring", "Retired"), lambda: lines, decide)


def approve(desk: Desk, spec: ToolSpec, confirmed: Callable[[], object]) -> None:
    def describe() -> list[Line]:
        lines = []
        if spec.dependencies:
            lines.append(prose("Install these packages in an environment of the tool's own:"))
            lines += [prose(f"• {package}", f"bold {WARN}", 2) for package in spec.dependencies]
            lines += [prose("Check the spelling: a model can invent a name.", FAINT), BLANK]
        if not (support := desk.workbench.parts.sandbox.support()).confined:
            risk = "Run this version with all of your rights: it cannot be confined here."
            lines += [prose(risk, f"bold {WARN}"), prose(support.detail, FAINT), BLANK]
        return [*lines, prose("This does not promote the tool.")]

    desk.app.push_screen(Confirm(f"Approve for {spec.name}?", "Approve", describe, confirmed))


def _confirm_commit(
    desk: Desk, name: str, verbs: tuple[str, str, str], prepare: Callable[[], PendingCommit]
) -> None:
    """The dialog shows the commit's message, and `y` makes that commit."""
    once = cache(prepare)
    _confirm(desk, name, verbs, lambda: _message_lines(once().message), lambda _: once().commit())


def _confirm(
    desk: Desk,
    name: str,
    verbs: tuple[str, str, str],
    describe: Callable[[], list[Line]],
    decide: Callable[[Progress], str],
) -> None:
    do, doing, did = verbs
    if desk.is_free(name):
        dialog = Confirm(
            f"{do} {name}?", do, describe, lambda: desk.commit(name, doing, did, decide)
        )
        desk.app.push_screen(dialog)


def _require_live(desk: Desk, name: str, digest: str | None) -> None:
    tool = desk.workbench.parts.catalog.get(name)
    if (tool.digest if tool else None) != (digest or None):
        raise RefusedError(f"The live {name} changed after you looked. Look at it again.")


def _message_lines(message: str) -> list[Line]:
    subject, _, rest = message.strip().partition("\n")
    body, _, trailers = rest.rpartition("\n\n")
    lines = [prose(subject, "bold"), prose(body), BLANK]
    for trailer in trailers.split("\n"):
        key, colon, value = trailer.partition(": ")
        lines.append(Line(joined((value, WARN * ("Waiver" in key))), joined((key + colon, FAINT))))
    return lines
