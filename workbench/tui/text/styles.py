"""The themes, literal text with a style, and the short forms of states, times and values."""

import json
import os
import time
from collections.abc import Container
from contextlib import suppress
from pathlib import Path

from textual.content import Content
from textual.theme import Theme

from workbench.display import literal
from workbench.results import Json

GOOD, WARN, BAD = "$text-success", "$text-warning", "$text-error"
FAINT, ACCENT = "$text-muted", "$text-primary"
KEY = "bold $text-accent"
ALARM = "bold $text-warning on $warning 25%"

# Each state has a mark as well as a colour, so that it reads without colour too.
_STATES = {
    **dict.fromkeys(("passed", "done", "live", "fixed", "promote", "adopt"), ("✓", GOOD)),
    **dict.fromkeys(("failed", "broken", "reject"), ("✗", BAD)),
    **dict.fromkeys(("warning", "differs", "held", "still failing"), ("!", WARN)),
    **dict.fromkeys(("stale", "rollback"), ("↺", WARN)),
    "waiting": ("◆", WARN),
    "ungated": ("?", WARN),
    "unreviewed": ("●", ACCENT),
    "running": ("▸", ACCENT),
    "unchanged": ("=", FAINT),
}

_THEME_FORMAT = 1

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


def plain(text: object, style: str = "") -> Content:
    """Untrusted text, never read as markup or escape codes."""
    shown = literal(text).expandtabs(4)
    return Content.styled(shown, style) if style else Content(shown)


def concat(*parts: Content | str | tuple[object, str]) -> Content:
    """Literal pieces in a row; a pair is text with its style."""
    return Content.assemble(
        *(part if isinstance(part, Content) else plain(*_as_pair(part)) for part in parts)
    )


def _as_pair(part: str | tuple[object, str]) -> tuple[object, str]:
    return (part, "") if isinstance(part, str) else part


def join(parts: list[Content], between: str = " · ") -> Content:
    return plain(between, FAINT).join(part for part in parts if part)


def keys(*hints: tuple[str, str]) -> Content:
    """Keys with what they do, such as `p promote`."""
    return join([concat((key, KEY), f" {does}") for key, does in hints], "   ")


def badge(state: str, text: str | None = None) -> tuple[str, str]:
    """The state, or other text, behind the state's mark and in its colour."""
    mark, style = _STATES.get(state, ("·", FAINT))
    return f"{mark} {state if text is None else text}", style


def now() -> float:
    return time.time()


def age(moment: float) -> str:
    seconds = int(now() - moment)
    units = (("d", 86400), ("h", 3600), ("m", 60))
    return next((f"{seconds // size}{unit}" for unit, size in units if seconds >= size), "now")


def ago(moment: float) -> str:
    return "just now" if (since := age(moment)) == "now" else f"{since} ago"


def pretty(value: Json) -> str:
    """Text as it is; anything else as JSON, on one line if that is short."""
    if isinstance(value, str):
        return value
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= 60 else json.dumps(value, ensure_ascii=False, indent=2)


def load_theme(file: Path, known: Container[str]) -> str:
    """TEXTUAL_THEME, else the last choice, else dark. The file is a cache, so damage is ignored."""
    names = [os.environ.get("TEXTUAL_THEME")]
    with suppress(OSError, ValueError, LookupError, TypeError):
        stored = json.loads(file.read_text())
        names += [stored["theme"]] if stored["format"] == _THEME_FORMAT else []
    return next((name for name in names if isinstance(name, str) and name in known), DARK.name)


def save_theme(file: Path, theme: Theme) -> None:
    with suppress(OSError):
        file.parent.mkdir(exist_ok=True)
        file.write_text(json.dumps({"format": _THEME_FORMAT, "theme": theme.name}))
