"""Commands that do work: run, exec, resume, call and think."""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from workbench.cli.invocation import emit, has_terminal, invocation, open_workbench
from workbench.cli.output import note, show
from workbench.cli.progress import live_progress, nested_only
from workbench.display import as_text, literal
from workbench.errors import InputError, LeaseTakenError, WorkbenchError

if TYPE_CHECKING:
    from workbench.results import Event, Run

app = typer.Typer()

Model = Annotated[
    str | None, typer.Option("--model", metavar="NAME", help="An alias or any litellm name.")
]
Profile = Annotated[
    str | None, typer.Option("--profile", metavar="NAME", help="A profile from the settings.")
]
Wait = Annotated[bool, typer.Option("--wait", help="Stay up through review, then carry on.")]
Variables = Annotated[
    list[str] | None,
    typer.Option("--var", metavar="NAME=VALUE", help="Bind $NAME: JSON if it is, else text."),
]
EXIT_STATUS = {"done": 0, "failed": 1, "waiting": 3, "running": 3}


@app.command()
def run(
    goal: Annotated[str, typer.Argument(help="What you want done.")],
    model: Model = None,
    profile: Profile = None,
    wait: Wait = False,
    var: Variables = None,
    image: Annotated[
        list[Path] | None, typer.Option("--image", metavar="FILE", help="Attach a picture.")
    ] = None,
) -> None:
    """Work toward a goal, writing the tools that it lacks."""
    with _run_callbacks() as callbacks, open_workbench(model=model, watch=wait) as wb:
        ended = wb.run(
            goal, _variables(var), profile=profile, images=image or (), wait=wait, **callbacks
        )
        report(ended)


@app.command("exec")
def execute(
    plan: Annotated[Path, typer.Argument(metavar="PLAN.json", help="A plan file, or - for stdin.")],
    model: Model = None,
    profile: Profile = None,
    wait: Wait = False,
    var: Variables = None,
) -> None:
    """Run a plan of JSON steps."""
    with _run_callbacks() as callbacks, open_workbench(model=model, watch=wait) as wb:
        steps = wb.commands.parse_plan(sys.stdin.read() if str(plan) == "-" else plan)
        report(wb.execute(steps, _variables(var), profile=profile, wait=wait, **callbacks))


@app.command()
def resume(
    run_id: Annotated[str, typer.Argument(metavar="ID", help="The run, or the start of its id.")],
    answer: Annotated[
        str | None, typer.Option("--answer", metavar="TEXT", help="Answer its question.")
    ] = None,
    approve: Annotated[bool, typer.Option("--approve", help="Approve its plan.")] = False,
    retry: Annotated[bool, typer.Option("--retry", help="Run an interrupted step again.")] = False,
    skip: Annotated[bool, typer.Option("--skip", help="Go past an interrupted step.")] = False,
    model: Model = None,
    wait: Wait = False,
) -> None:
    """Carry on a waiting run, repeating no step."""
    with _run_callbacks() as callbacks, open_workbench(model=model, watch=wait) as wb:
        ended = wb.resume(
            run_id, answer=answer, approve=approve, retry=retry, skip=skip, wait=wait, **callbacks
        )
        report(ended)


@app.command()
def call(
    name: Annotated[str, typer.Argument(help="The tool.")],
    args: Annotated[str, typer.Option("--args", metavar="JSON", help="Its arguments.")] = "{}",
    model: Model = None,
    profile: Profile = None,
) -> None:
    """Call one tool."""
    invocation.get().failure = {"ok": False, "value": None}
    with open_workbench(model=model) as wb:
        arguments = wb.commands.parse_arguments(args, "--args")
        with live_progress() as progress:
            value = wb.call(name, arguments, profile=profile, progress=nested_only(progress))
        emit({"ok": True, "value": value, "error": None}, lambda: show(as_text(value)))


def report(ended: "Run") -> None:
    """Prints how a run ended, and ends the command with its status."""

    def show_text() -> None:
        if ended.status == "done":
            show(as_text(ended.answer))
        elif ended.status == "failed":
            note(f"Run {ended.id} failed: {ended.error}", colour="red")

    emit(ended.to_json(), show_text, EXIT_STATUS[ended.status])


@contextmanager
def _run_callbacks() -> Iterator[dict[str, Any]]:
    """The `progress` and `ask` options for a terminal. Ctrl+C says how to resume."""
    invocation.get().failure = {
        **{"id": None, "status": "failed", "answer": None, "steps": []},
        "usage": {"model_calls": 0, "tokens": 0, "cost": 0.0},
    }
    began: list[str | None] = []
    with live_progress() as progress:

        def follow(event: "Event") -> None:
            if event.kind == "began":
                began.append(event.run)
            progress(event)

        try:
            yield {"progress": follow, "ask": _ask if has_terminal() else None}
        except LeaseTakenError:
            invocation.get().failure |= {"status": "running"}
            raise
        except KeyboardInterrupt:
            if not began:
                raise
            invocation.get().failure |= {"id": began[0], "status": "waiting"}
            raise _Interrupted(f"Interrupted. Carry on with: workbench resume {began[0]}") from None


class _Interrupted(WorkbenchError):
    exit_status = 130


def _ask(question: str) -> str:
    return str(typer.prompt(literal(question), err=True, prompt_suffix=" "))


def _variables(pairs: list[str] | None) -> dict[str, object]:
    variables: dict[str, object] = {}
    for pair in pairs or ():
        name, equals, text = pair.partition("=")
        if not equals or not name.removeprefix("$").isidentifier():
            raise InputError(f"--var takes NAME=VALUE, such as --var month=July, not '{pair}'.")
        try:
            value = json.loads(text, parse_constant=str)
        except (ValueError, RecursionError):
            value = text
        # `1.10` or `1e5` is more likely a version or an id, and a number would not keep it.
        variables[name] = text if isinstance(value, float) and repr(value) != text else value
    return variables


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
    with open_workbench(model=model) as wb, live_progress() as progress:
        thought = wb.call("deep_think", args, progress=nested_only(progress))
    emit(thought, lambda: show(thought["report"]))
