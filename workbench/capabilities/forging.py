"""Improves and revises tools for a person, outside any run."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from planner.errors import Stopped
from workbench.engine.active import ActiveRun, Left
from workbench.engine.events import Event
from workbench.engine.scope import Scope
from workbench.errors import ToolError
from workbench.forge import improving, revising
from workbench.forge.drafting import Forge
from workbench.models.choice import Choice
from workbench.parts import Parts
from workbench.runs.records import RunRequest
from workbench.staging.proposal import Proposal

Progress = Callable[[str], None] | None


def improve(
    parts: Parts, name: str | None, note: str, request: RunRequest, progress: Progress = None
) -> improving.Improvement:
    """`request` gives the model, and the user and topic whose runs are read."""
    with _forge(parts, request, progress, None) as forge:
        return improving.improve(forge, note, name=name)


def revise(
    parts: Parts,
    name: str,
    note: str,
    *,
    model: str | None = None,
    digest: str | None = None,
    progress: Progress = None,
    stop: threading.Event | None = None,
) -> Proposal:
    """The new proposal, which may fail its gates. After an error the old one is still staged."""
    with _forge(parts, RunRequest(model=model), progress, stop) as forge:
        return revising.revise(forge, name, note, digest)


@contextmanager
def _forge(
    parts: Parts, request: RunRequest, progress: Progress, stop: threading.Event | None
) -> Iterator[Forge]:
    def report(event: Event) -> None:
        if progress and event.kind == "note":
            progress(event.text)

    run = ActiveRun(parts.settings.limits, progress=report, stop=stop)
    choice = Choice(model=request.model)
    scope = Scope(run, parts.workspace.files, request.user, request.topic, choice=choice)
    try:
        yield Forge(parts.context(scope), parts.staging)
    except (Stopped, Left) as stopped:
        raise ToolError(f"{str(stopped) or 'Stopped.'} Nothing was staged.") from None
