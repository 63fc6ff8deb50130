"""What every command shares: the common options, the open workbench and the two output forms."""

import json
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from workbench.cli.output import note

if TYPE_CHECKING:
    from workbench.api import Workbench


@dataclass
class Invocation:
    directory: Path = field(default_factory=Path)
    files: Path | None = None
    user: str | None = None
    topic: str | None = None
    json: bool = False
    failure: dict[str, object] = field(default_factory=lambda: {"ok": False})
    """The JSON document of a failure, apart from its `error`."""


invocation: ContextVar[Invocation] = ContextVar("invocation")


@contextmanager
def open_workbench(*, model: str | None = None, watch: bool = False) -> Iterator["Workbench"]:
    """The workbench that the common options name. Only long-lived commands need `watch`."""
    from workbench.api import Workbench

    given = invocation.get()
    with Workbench(
        given.directory,
        model=model,
        files=given.files,
        user=given.user,
        topic=given.topic,
        watch=watch,
        notify=note,
    ) as workbench:
        yield workbench


def emit(document: object, show_text: Callable[[], object], status: int = 0) -> None:
    """Prints the command's result in the form that was asked for; a status ends the command."""
    if invocation.get().json:
        print_json(document)
    else:
        show_text()
    if status:
        raise typer.Exit(status)


def print_json(document: object) -> None:
    typer.echo(json.dumps(document, indent=2 if sys.stdout.isatty() else None))


def has_terminal() -> bool:
    """Whether a person is there to be asked."""
    return sys.stdin is not None and sys.stdin.isatty() and sys.stderr.isatty()
