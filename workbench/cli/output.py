"""Prints to the terminal. Text is always shown literally, never as markup or escape codes."""

import shutil
import sys
from collections.abc import Sequence

import typer

from workbench.display import literal, one_line

COLOURS = {
    **dict.fromkeys(("passed", "done", "live", "ok"), "green"),
    **dict.fromkeys(("warning", "waiting", "held", "stale", "running"), "yellow"),
    **dict.fromkeys(("failed", "broken"), "red"),
}


def show(text: object = "", *, colour: str | None = None, bold: bool = False) -> None:
    """A result, on standard output."""
    typer.secho(literal(text), fg=colour, bold=bold or None)


def note(text: object, *, colour: str | None = None) -> None:
    """Progress or advice, on standard error."""
    typer.secho(literal(text), fg=colour, err=True)


def table(headers: Sequence[str], rows: Sequence[Sequence[object]], *, cut: bool = True) -> None:
    """Aligned columns. On a terminal the last one is cut to fit; status words get their colour."""
    cells = [[one_line(cell, 2000) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(headers, *cells, strict=True)][:-1]
    room = shutil.get_terminal_size().columns - sum(widths) - 2 * len(widths)
    last_width = max(room, 30) if cut and sys.stdout.isatty() else 2000

    def line(row: Sequence[str]) -> str:
        padded = [cell.ljust(width) for cell, width in zip(row, widths, strict=False)]
        padded.append(one_line(row[-1], last_width))
        return "  ".join(
            typer.style(cell, fg=COLOURS[cell.strip()]) if cell.strip() in COLOURS else cell
            for cell in padded
        ).rstrip()

    typer.echo("\n".join([typer.style(line(headers), bold=True), *map(line, cells)]))
