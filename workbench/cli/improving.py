"""Commands that have the model improve a live tool or revise a proposal."""

from typing import TYPE_CHECKING, Annotated

import typer

from workbench.cli.invocation import emit, opened
from workbench.cli.output import note as say
from workbench.cli.reports import report_status, show_diff, show_proposal

if TYPE_CHECKING:
    from workbench.api import Workbench
    from workbench.proposals.proposal import Proposal

app = typer.Typer()

Model = Annotated[
    str | None, typer.Option(help="An alias or a litellm name. `drafting_model` outranks it.")
]


@app.command()
def improve(
    name: Annotated[
        str | None, typer.Argument(metavar="NAME", help="The tool at fault, if you know it.")
    ] = None,
    note: Annotated[str, typer.Option(metavar="TEXT", help="What went wrong.")] = "",
    model: Model = None,
) -> None:
    """Find the cause of recent failures and stage a fix. Nothing live is changed."""
    from workbench.builtins import forging

    with opened(model=model) as workbench:
        made = forging.improve(workbench.parts, name, note, workbench.defaults, _progress)
        _emit(workbench, made.proposal, remedy=made.diagnosis.remedy, cause=made.diagnosis.reason)


@app.command()
def revise(
    name: Annotated[str, typer.Argument(metavar="NAME", help="The proposal.")],
    note: Annotated[str, typer.Option(metavar="TEXT", help="What should change.")],
    model: Model = None,
) -> None:
    """Send a proposal back to the model with your note. The result supersedes it."""
    from workbench.builtins import forging

    with opened() as workbench:
        _emit(
            workbench, forging.revise(workbench.parts, name, note, model=model, progress=_progress)
        )


def _progress(text: str) -> None:
    say(f"  · {text}")


def _emit(workbench: "Workbench", proposal: "Proposal", **more: str) -> None:
    staging = workbench.parts.staging
    files = [each.path for each in staging.changes(proposal) if each.status != "unchanged"]

    def for_people() -> None:
        show_diff(staging.diff(proposal))
        show_proposal(proposal)

    status = report_status(proposal.report) if proposal.report else 1
    emit({**proposal.to_json(), "files": files, **more}, for_people, status)
