"""The command that opens the review UI."""

import os
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

import typer

from workbench.cli.invocation import has_terminal, invocation, open_workbench
from workbench.cli.output import note
from workbench.cli.run import Model
from workbench.errors import InputError

if TYPE_CHECKING:
    from workbench.results import Run

app = typer.Typer()


@app.command()
def review(model: Model = None) -> None:
    """Review proposals in a terminal UI, with the tools, the history and the runs."""
    if not can_show_ui():
        raise InputError(
            "The review UI needs a terminal, and has no JSON form. Without one, use:\n"
            "  workbench staged [NAME --diff]       the queue, or one proposal\n"
            "  workbench promote NAME               make it live\n"
            "  workbench reject NAME --reason TEXT  turn it down"
        )
    from workbench.tui.app import run_ui

    with open_workbench(model=model) as workbench:
        # Reports bad settings or a damaged journal before the UI takes over the screen.
        workbench.runs(limit=1)
        report_unfinished(run_ui(workbench))


def can_show_ui() -> bool:
    drawable = sys.stdout.isatty() and os.environ.get("TERM") != "dumb"
    return has_terminal() and drawable and not invocation.get().json


def report_unfinished(runs: Sequence["Run"]) -> None:
    for run in runs:
        note(f"Run {run.id} was left unfinished. Carry on with: workbench resume {run.id}")
