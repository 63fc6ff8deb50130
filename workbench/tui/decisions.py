"""The decisions that ask for a `y` first. Each is bound to the digest that was on screen."""

from collections.abc import Callable
from functools import cache, partial

from workbench.results import PreparedDecision, Proposal, ToolSpec
from workbench.tui.dialogs import ConfirmDialog
from workbench.tui.state import AppState
from workbench.tui.text.lines import BLANK, Line, prose
from workbench.tui.text.styles import FAINT, WARN, concat


def promote(app_state: AppState, proposal: Proposal, waive: str | None = None) -> None:
    prepare = partial(app_state.workbench.dashboard.prepare_promotion, proposal, waive)
    _confirm_commit(app_state, proposal.name, ("Promote", "Promoting", "Promoted"), prepare)


def adopt(app_state: AppState, name: str, digest: str) -> None:
    prepare = partial(app_state.workbench.dashboard.prepare_adoption, name, digest)
    _confirm_commit(app_state, name, ("Accept", "Accepting", "Accepted"), prepare)


def roll_back(app_state: AppState, name: str, live: str | None, to: str | None = None) -> None:
    """`live` is the version that the reviewer saw as live, and `to` is a digest to restore."""

    def describe() -> list[Line]:
        if to:
            effect = f"Version {to[:12]} of {name} becomes the live one again."
        elif app_state.workbench.dashboard.is_live_by_policy(name, live):
            effect = f"Policy's promotion is undone, and {name} leaves the catalog."
        else:
            effect = f"The last approved version of {name} before this one becomes live again."
        return [
            prose(effect),
            prose("This is a new commit, and History keeps every version.", FAINT),
        ]

    decide = partial(app_state.workbench.rollback, name, to=to, digest=live or "")
    _confirm(app_state, name, ("Roll back", "Rolling back", "Rolled back"), describe, decide)


def retire(app_state: AppState, name: str, live: str | None) -> None:
    lines = [prose(f"{name} leaves the catalog."), prose("History can bring it back.", FAINT)]
    decide = partial(app_state.workbench.retire, name, digest=live or "")
    _confirm(app_state, name, ("Retire", "Retiring", "Retired"), lambda: lines, decide)


def approve(app_state: AppState, spec: ToolSpec, confirmed: Callable[[], object]) -> None:
    def describe() -> list[Line]:
        lines = []
        if spec.dependencies:
            lines.append(prose("Install these packages in an environment of the tool's own:"))
            lines += [prose(f"• {package}", f"bold {WARN}", 2) for package in spec.dependencies]
            lines += [prose("Check the spelling: a model can invent a name.", FAINT), BLANK]
        if (why := app_state.workbench.commands.why_unconfined()) is not None:
            risk = "Run this version with all of your rights: it cannot be confined here."
            lines += [prose(risk, f"bold {WARN}"), prose(why, FAINT), BLANK]
        return [*lines, prose("This does not promote the tool.")]

    app_state.app.push_screen(
        ConfirmDialog(f"Approve for {spec.name}?", "Approve", describe, confirmed)
    )


def _confirm_commit(
    app_state: AppState,
    name: str,
    verbs: tuple[str, str, str],
    prepare: Callable[[], PreparedDecision],
) -> None:
    """The dialog shows the commit's message, and `y` makes that commit."""
    once = cache(prepare)
    _confirm(
        app_state, name, verbs, lambda: _message_lines(once().message), lambda: once().commit()
    )


def _confirm(
    app_state: AppState,
    name: str,
    verbs: tuple[str, str, str],
    describe: Callable[[], list[Line]],
    decide: Callable[[], str],
) -> None:
    do, doing, did = verbs
    if app_state.is_free(name):
        dialog = ConfirmDialog(
            f"{do} {name}?", do, describe, lambda: app_state.commit(name, doing, did, decide)
        )
        app_state.app.push_screen(dialog)


def _message_lines(message: str) -> list[Line]:
    subject, _, rest = message.strip().partition("\n")
    body, _, trailers = rest.rpartition("\n\n")
    lines = [prose(subject, "bold"), prose(body), BLANK]
    for trailer in trailers.split("\n"):
        key, colon, value = trailer.partition(": ")
        lines.append(Line(concat((value, WARN * ("Waiver" in key))), concat((key + colon, FAINT))))
    return lines
