"""The light and the dark theme, and which one was used last."""

import json
import os
from collections.abc import Container
from contextlib import suppress
from pathlib import Path

from textual.theme import Theme

_FORMAT = 1

DARK = Theme(
    name="workbench-dark",
    primary="#5b9cf5",
    accent="#c79bf2",
    success="#4cc27a",
    warning="#e8b04a",
    error="#f0606e",
    foreground="#dde2ea",
    background="#14171d",
    surface="#1c2029",
    panel="#252a35",
    variables={"text-muted": "#939cad"},
)
LIGHT = Theme(
    name="workbench-light",
    primary="#2a6fdb",
    accent="#8a45d6",
    success="#1f9d55",
    warning="#d18b00",
    error="#e0303f",
    foreground="#20242c",
    background="#fcfcfd",
    surface="#f1f3f6",
    panel="#e4e8ee",
    dark=False,
    variables={"text-muted": "#5f6877"},
)


def load_choice(file: Path, known: Container[str]) -> str:
    """TEXTUAL_THEME, else the last choice, else dark. The file is a cache, so damage is ignored."""
    names = [os.environ.get("TEXTUAL_THEME")]
    with suppress(OSError, ValueError, LookupError, TypeError):
        stored = json.loads(file.read_text())
        names += [stored["theme"]] if stored["format"] == _FORMAT else []
    return next((name for name in names if isinstance(name, str) and name in known), DARK.name)


def save_choice(file: Path, theme: Theme) -> None:
    with suppress(OSError):
        file.parent.mkdir(exist_ok=True)
        file.write_text(json.dumps({"format": _FORMAT, "theme": theme.name}))
