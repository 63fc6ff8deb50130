"""The ingest command."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from workbench.cli.console import emit, note, open_workbench, show
from workbench.display import pluralize

if TYPE_CHECKING:
    from workbench.results import IngestedFile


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
    with open_workbench() as wb:
        done = wb.commands.ingest(
            paths or (),
            rebuild=rebuild,
            forget=forget,
            on_file=_note_file,
            on_indexed=_note_indexed,
        )

    def show_text() -> None:
        if counts := Counter(file.status for file in done.files):
            show(f"Files: {', '.join(f'{count:,} {status}' for status, count in counts.items())}.")
        elif paths:
            show("There are no files there.")
        search = f"words and meaning ({done.index})" if done.index else "words alone"
        show(f"The knowledge base holds {done.contents}. It is searched by {search}.")
        if done.error:
            note(done.error, colour="red")

    emit(done.to_json(), show_text, 0 if done.ok else 1)


def _note_file(file: "IngestedFile", number: int, total: int) -> None:
    if file.status != "unchanged":
        detail = pluralize(file.passages, "passage") if file.passages else file.reason
        line = f"[{number}/{total}] {file.status} {file.path}"
        colour = "red" if file.status == "failed" else None
        note(f"{line}: {detail}" if detail else line, colour=colour)


def _note_indexed(done: int, total: int) -> None:
    note(f"Indexed {done:,} of {total:,} new passages")
