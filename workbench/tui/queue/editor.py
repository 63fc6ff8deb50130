"""Hands the terminal to the person's editor."""

import os
import shlex
import shutil
import subprocess
from contextlib import nullcontext
from pathlib import Path

from textual.app import App

from workbench.errors import InputError

_TAKES_LINE = {"vi", "vim", "nvim", "nano", "emacs", "micro", "kak"}


def edit(app: App[None], file: Path, line: int | None) -> None:
    """Returns when the editor has ended."""
    command = _editor()
    place = [f"+{line}"] if line and Path(command[0]).name in _TAKES_LINE else []
    failure = None
    # An error must not escape from `suspend`, or the UI would never get the terminal back.
    with nullcontext() if app.is_headless else app.suspend():
        try:
            subprocess.run([*command, *place, file], cwd=file.parent, check=False)
        except (OSError, KeyboardInterrupt) as error:
            failure = error
    if isinstance(failure, OSError):
        raise InputError(f"{command[0]} did not start: {failure.strerror}. Check $EDITOR.")


def _editor() -> list[str]:
    chosen = os.environ.get("VISUAL") or os.environ.get("EDITOR") or ""
    try:
        command = [chosen] if shutil.which(chosen) else shlex.split(chosen)
    except ValueError as error:
        raise InputError(f"$EDITOR cannot be read as a command: {error}.") from None
    if command := command or [name for name in ("nano", "vi") if shutil.which(name)][:1]:
        return command
    raise InputError("No editor was found. Set $EDITOR, or edit the files elsewhere and press g.")
