"""What a run reports while it works."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from workbench.runs.records import StepRecord


@dataclass(frozen=True)
class Event:
    kind: Literal["began", "started", "finished", "note", "parked", "text", "waiting"]
    """`began` and `parked` concern the run; `started` and `finished` carry a step.

    `text` is the next piece of a model's reply, and `waiting` a countdown that replaces the last.
    """
    run: str | None
    tokens: int
    """Spent by the run so far."""
    step: StepRecord | None = None
    text: str = ""


Progress = Callable[[Event], None]
Asker = Callable[[str], str]
"""Puts a question to a person who is present."""
