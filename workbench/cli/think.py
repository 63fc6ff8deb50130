"""The `think` command."""

from typing import Annotated

import typer

from workbench.cli.invocation import emit, opened
from workbench.cli.output import show
from workbench.cli.progress import live_progress, nested_only
from workbench.cli.running import Model
from workbench.errors import InputError

app = typer.Typer()


@app.command()
def think(
    task: Annotated[str, typer.Argument(help="The problem.")],
    context: Annotated[str, typer.Option(help="Constraints and facts.")] = "",
    max_iterations: Annotated[int, typer.Option(min=1, max=5, help="Rounds at most.")] = 3,
    num_branches: Annotated[int, typer.Option(min=2, max=5, help="Approaches a round.")] = 3,
    beam_width: Annotated[int, typer.Option(min=1, max=3, help="Approaches carried on.")] = 2,
    model: Model = None,
) -> None:
    """Reason about a hard problem along several branches."""
    if not task.strip():
        raise InputError("The task is empty. Say what to think about.")
    args = {
        "task": task,
        "context": context,
        "max_iterations": max_iterations,
        "num_branches": num_branches,
        "beam_width": beam_width,
    }
    with opened(model=model) as wb, live_progress() as progress:
        thought = wb.call("deep_think", args, progress=nested_only(progress))
    emit(thought, lambda: show(thought["report"]))
