"""How the names of tools and steps are compared."""

import difflib
from collections.abc import Iterable
from typing import Any

CONTROL_STEPS = frozenset({"say", "ask", "if", "while", "map"})

FALLBACK_STEPS: dict[str, dict[str, Any]] = {
    "fail": {
        "type": "object",
        "properties": {"value": {"type": "string", "description": "The reason."}},
        "required": ["value"],
        "additionalProperties": False,
        "x-aliases": {"reason": "value"},
    },
    "show": {
        "type": "object",
        "properties": {
            "value": {},
            "offset": {"type": "integer", "minimum": 0, "description": "Characters to skip."},
        },
        "required": ["value"],
        "additionalProperties": False,
    },
}
"""Steps with their parameters. The names are not reserved: a tool of the same name comes first."""


def canonical(name: str) -> str:
    """The spelling under which `House_Style` and `house-style` are one name."""
    return name.strip().lower().replace("_", "-")


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, with a leading space, or nothing."""
    spellings = {canonical(each): each for each in known}
    close = difflib.get_close_matches(canonical(name), spellings, n=1)
    return f" Did you mean '{spellings[close[0]]}'?" if close else ""
