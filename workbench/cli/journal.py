"""Commands on the journal: runs and cancel."""

from datetime import datetime
from typing import TYPE_CHECKING, Annotated

import typer

from workbench.cli import progress
from workbench.cli.invocation import emit, open_workbench
from workbench.cli.output import note, show, table
from workbench.cli.reports import report_status, show_proposal
from workbench.display import as_text, one_line
from workbench.errors import InputError

if TYPE_CHECKING:
    from workbench.results import Entry, Run

app = typer.Typer()


@app.command()
def runs(
    run_id: Annotated[
        str | None, typer.Argument(metavar="ID", help="Show this run's steps and approvals.")
    ] = None,
    waiting: Annotated[bool, typer.Option("--waiting", help="Only the waiting runs.")] = False,
    limit: Annotated[int, typer.Option("-n", "--limit", min=1, help="How many to list.")] = 50,
    save_as: Annotated[
        str | None, typer.Option("--save-as", metavar="NAME", help="Stage the run as a plan tool.")
    ] = None,
    replace: Annotated[
        bool, typer.Option("--replace", help="With --save-as, supersede a proposal.")
    ] = False,
) -> None:
    """List runs, or show one with the digest and approver of each tool."""
    if save_as is not None:
        if run_id is None:
            raise InputError("--save-as needs a run: workbench runs ID --save-as NAME")
        _save(run_id, save_as, replace)
        return
    with open_workbench() as wb:
        if run_id is None:
            listed = wb.runs(status="waiting" if waiting else None, limit=limit)
            documents = [run.to_json() for run in listed]
            for each in documents:
                del each["steps"]
            emit(documents, lambda: _show_runs(listed))
            return
        run = wb.get_run(run_id)
        used = {(step.type, step.digest) for step in run.steps if step.digest}
        approvals = {tool: wb.commands.approval_of(*tool) for tool in used}
        builtin = {name for name, _ in used if wb.commands.is_builtin(name)}
    document = run.to_json()
    for step in document["steps"]:
        entry = approvals.get((step["type"], step["digest"]))
        step["reviewer"], step["commit"] = (entry.reviewer, entry.commit) if entry else (None, None)
    emit(document, lambda: _show_run(run, approvals, builtin))


@app.command()
def cancel(run_id: Annotated[str, typer.Argument(metavar="ID", help="The run.")]) -> None:
    """End a waiting or running run."""
    with open_workbench() as wb:
        run = wb.cancel(run_id)
    message = "is cancelled" if run.finished else "is being cancelled"
    emit(run.to_json(), lambda: show(f"Run {run.id} {message}."))


def _save(run_id: str, name: str, replace: bool) -> None:
    from workbench.display import signature

    with open_workbench() as wb:
        saved = wb.commands.save_as(run_id, name, replace=replace)
    proposal, caveats = saved.proposal, saved.plan.caveats
    parameters = proposal.spec.parameters if proposal.spec else {}

    def show_text() -> None:
        show(f"Saved run {run_id} as {signature(proposal.name, parameters)}")
        for step in saved.plan.steps:
            show(f"  {one_line(as_text(step), 200)}")
        for caveat in caveats:
            show(f"  Note: {caveat}", colour="yellow")
        show()
        show_proposal(proposal)

    document = {"parameters": parameters, "plan": saved.plan.steps, "caveats": caveats}
    status = report_status(proposal.report) if proposal.report else 1
    emit(proposal.to_json() | document, show_text, status)


def _show_runs(listed: "list[Run]") -> None:
    if not listed:
        note('No runs to show. Start one with: workbench run "GOAL"')
        return
    rows = [(run.id, _when(run), run.status, _waits(run), run.goal or "(a plan)") for run in listed]
    table(("ID", "STARTED", "STATUS", "WAITS FOR", "GOAL"), rows)


def _show_run(
    run: "Run", approvals: "dict[tuple[str, str], Entry | None]", builtin: set[str]
) -> None:
    show(f"Run {run.id}: {run.goal or '(a plan)'}", bold=True)
    usage = run.usage
    cost = f", ${usage.cost:.4f}" if usage.cost else ""
    show(
        f"{run.status}, started {_when(run)}, {run.seconds:.1f} s, "
        f"{usage.model_calls} model calls, {usage.tokens:,} tokens{cost}\n"
    )
    if run.steps:
        rows = [
            (s.path, s.state, f"{progress.describe_call(s)} → {progress.describe_outcome(s)}")
            for s in run.steps
        ]
        table(("PATH", "STATE", "STEP"), rows)
        show()
    if approvals:
        tools = [
            (name, digest[:12], "built in" if name in builtin else _approver(entry))
            for (name, digest), entry in sorted(approvals.items(), key=lambda item: item[0])
        ]
        table(("TOOL", "DIGEST", "APPROVED BY"), tools, cut=False)
        show()
    if run.status == "done":
        show(f"Answer: {as_text(run.answer)}")
    else:
        show(f"Error: {run.error}" if run.error else run.advice)


def _approver(entry: "Entry | None") -> str:
    return f"{entry.reviewer}, commit {entry.commit[:10]}" if entry else "nobody (unreviewed)"


def _when(run: "Run") -> str:
    return f"{datetime.fromtimestamp(run.created):%Y-%m-%d %H:%M}"


def _waits(run: "Run") -> str:
    if not run.waiting:
        return ""
    return {"review": f"review of {run.waiting.subject}", "interrupted": "resume"}.get(
        run.waiting.reason, run.waiting.reason
    )
