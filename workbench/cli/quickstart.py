"""The guided first run."""

import shlex
import shutil
import sysconfig
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from planner.references import as_text
from workbench.cli.invocation import emit, invocation
from workbench.cli.output import note, show
from workbench.cli.progress import live_progress
from workbench.cli.reports import show_report
from workbench.cli.review import can_show_ui, report_unfinished
from workbench.cli.run import EXIT_STATUS
from workbench.errors import InputError

if TYPE_CHECKING:
    from workbench.api import Workbench
    from workbench.results import Event, Proposal, Quickstart, Run

app = typer.Typer()

Folder = Annotated[
    Path | None,
    typer.Argument(metavar="DIR", help="A new or empty folder. [default: workbench-quickstart]"),
]


@app.command()
def quickstart(folder: Folder = None) -> None:
    """See a tool go from draft to live in a fresh workspace. It needs no key and no model."""
    from workbench.api import Workbench

    given = invocation.get()
    given.failure = {"status": "failed", "answer": None}
    if given.files or given.user or given.topic:
        raise InputError("The quickstart has its own files. Leave out --files, --user and --topic.")
    folder, fresh = Workbench.init_quickstart(given.directory, folder)
    _step(f"Made a workspace in {folder}" if fresh else f"Carrying on in {folder}")

    with Workbench(folder, watch=False, notify=note) as workbench:
        tour = workbench.quickstart()
        _say(f"  It has its own git repository, and a made-up bank statement in work/{tour.data}.")
        _say(f"  The goal: {tour.goal}")
        if proposal := tour.propose():
            _step(f"The plan needs a Python tool, {proposal.name}, that is not live")
            _say("  A model would draft it. This draft is a sample that ships with Workbench,")
            _say("  and it went through the real gates:")
            if proposal.report:
                show_report(proposal.report, out=_say)
        run = _advance(tour, "Running the plan")
        if proposal and not run.finished:
            _say(f"  Run {run.id} is parked until {proposal.name} is reviewed.", colour="yellow")
            _review(tour, proposal, folder)
            if not tour.is_staged():
                run = _advance(tour, "The plan resumes where it stopped")
        _conclude(workbench, tour, run, folder)


def _advance(tour: "Quickstart", title: str) -> "Run":
    _step(title)
    with live_progress() as progress:
        return tour.advance(lambda event: None if _is_shown_elsewhere(event) else progress(event))


def _is_shown_elsewhere(event: "Event") -> bool:
    """The tour prints the gates, the parking and the answer itself."""
    return event.kind in ("parked", "note") or bool(event.step and event.step.type == "say")


def _review(tour: "Quickstart", proposal: "Proposal", folder: Path) -> None:
    if can_show_ui():
        from workbench.api import Workbench
        from workbench.tui.app import run_ui

        _step("Opening the review UI")
        with Workbench(folder, watch=False) as own:
            report_unfinished(run_ui(own, until=proposal.name))
    elif tour.is_own_sample(proposal):
        _step(
            "There is no terminal for the review UI, so the quickstart is promoting its own sample"
        )
        if proposal.state == "waiting":
            _say("  This machine cannot confine code, so the sample runs unconfined.")
        _say(f"  Promoted {proposal.name} in commit {tour.promote(proposal)[:7]}.")


def _conclude(workbench: "Workbench", tour: "Quickstart", run: "Run", folder: Path) -> None:
    # The README starts the command by its path, from a virtual environment that is not active.
    scripts = None if shutil.which("workbench") else shlex.quote(sysconfig.get_path("scripts"))

    def show_text() -> None:
        if run.status == "done":
            _step("The answer")
            show(_indent(as_text(run.answer)), colour="green")
            _step("The git log")
            show(_indent("\n".join(tour.git_log())))
            _step("Next, run a goal with a model")
        elif run.status == "failed":
            _step("The run failed")
            show(_indent(run.error or ""), colour="red")
        else:
            _step(f"{tour.tool} still waits for review, and the run waits with it")
        show(_indent(tour.next_steps(run, shlex.quote(str(folder)), scripts)))

    document = run.to_json() | {
        "workspace": str(workbench.root),
        "log": [entry.to_json() for entry in workbench.log()],
    }
    emit(document, show_text, EXIT_STATUS[run.status])


def _indent(text: str) -> str:
    return "\n".join(f"  {line}".rstrip() for line in text.strip().split("\n"))


def _step(title: str) -> None:
    if invocation.get().json:
        note(f"\n{title}")
    else:
        show(f"\n{title}", bold=True)


def _say(text: str, *, colour: str | None = None) -> None:
    """With --json, standard output is kept for the document."""
    (note if invocation.get().json else show)(text, colour=colour)
