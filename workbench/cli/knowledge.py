"""The ingest command."""

from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from workbench.cli.invocation import emit, open_workbench
from workbench.cli.output import note, show
from workbench.errors import InputError, WorkbenchError
from workbench.workspace.display import pluralize

if TYPE_CHECKING:
    from workbench.builtins.knowledge.ingest import IngestedFile, Ingestion

app = typer.Typer()


@app.command()
def ingest(
    paths: Annotated[
        list[Path] | None, typer.Argument(metavar="PATH", help="Files and folders.")
    ] = None,
    rebuild: Annotated[
        bool, typer.Option("--rebuild", help="Make every index again from the log.")
    ] = False,
    forget: Annotated[
        bool, typer.Option("--forget", help="Take these paths out; the files stay.")
    ] = False,
) -> None:
    """Add Markdown, text, HTML and PDF files to the knowledge base."""
    from workbench.builtins.knowledge.ingest import Ingestion
    from workbench.builtins.knowledge.passages import DOCUMENTS

    if not paths and (forget or not rebuild):
        raise InputError("Name the files or folders, as in: workbench ingest docs/")
    with open_workbench() as wb:
        if not wb.parts.settings.capabilities.knowledge.enabled:
            raise InputError("The knowledge base is switched off in workbench.yaml.")
        base = wb.parts.knowledge
        outcomes = _follow(Ingestion(base, paths or (), forget=forget))
        if rebuild or forget:
            base.log.compact()
        index, error = None, None
        try:
            index = base.index(_indexing, None if rebuild else [DOCUMENTS], rebuild=rebuild)
        except WorkbenchError as failure:
            error = f"The files are stored, but the index is not up to date. {failure}"
        summary = base.log.summary()
    counts = Counter(outcome.status for outcome in outcomes)

    def for_people() -> None:
        if outcomes:
            show(f"Files: {', '.join(f'{count:,} {status}' for status, count in counts.items())}.")
        elif paths:
            show("There are no files there.")
        search = f"words and meaning ({index})" if index else "words alone"
        show(f"The knowledge base holds {summary}. It is searched by {search}.")
        if error:
            note(error, colour="red")

    ok = not error and not counts["failed"]
    files = [asdict(outcome) for outcome in outcomes]
    document = {"ok": ok, "files": files, "contents": asdict(summary), "index": index}
    emit({**document, "error": error}, for_people, 0 if ok else 1)


def _follow(ingestion: "Ingestion") -> "list[IngestedFile]":
    outcomes = []
    for number, outcome in enumerate(ingestion, 1):
        outcomes.append(outcome)
        if outcome.status != "unchanged":
            detail = pluralize(outcome.passages, "passage") if outcome.passages else outcome.reason
            line = f"[{number}/{len(ingestion)}] {outcome.status} {outcome.path}"
            colour = "red" if outcome.status == "failed" else None
            note(f"{line}: {detail}" if detail else line, colour=colour)
    return outcomes


def _indexing(done: int, total: int) -> None:
    note(f"Indexed {done:,} of {total:,} new passages")
