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


class StreamedReplies:
    """Gathers `text` events. Sub-agents may be writing several replies at once."""

    def __init__(self, kept: int = 4000) -> None:
        self._kept = kept
        self._texts: dict[str, str] = {}

    def feed(self, event: Event) -> str:
        """The end of the reply that the event belongs to. Empty for an event of another kind."""
        if event.kind != "text" or event.step is None:
            if event.kind in ("finished", "waiting"):
                self._texts = {}
            return ""
        text = (self._texts.get(event.step.path, "") + event.text)[-self._kept :]
        self._texts[event.step.path] = text
        return text
