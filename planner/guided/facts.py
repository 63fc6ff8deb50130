"""The values that a call may be given: those in the goal and those in earlier results."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from planner.arguments import as_number
from planner.guided.words import literals, names_an_id, stems
from planner.protocols import Json
from planner.references import as_text

_SHORT = 80
_MOST_FIELDS = 12
_MOST_ITEMS = 3


@dataclass(eq=False)
class Fact:
    value: Json
    labels: set[frozenset[str]]
    """What it has been called: a field, the word before it, or a parameter that took it."""
    reference: str | None = None
    """None for a value in the goal."""
    guessed: bool = False
    """It may be an ordinary word rather than a value."""
    asked: bool = False
    """It came from a tool that was called for the goal's sake, not to reach another."""
    used: bool = False

    @property
    def is_number(self) -> bool:
        return isinstance(self.value, int | float) and not isinstance(self.value, bool)

    @property
    def is_id(self) -> bool:
        return names_an_id(self.reference or "")

    @property
    def is_item(self) -> bool:
        """It is one of a list."""
        return (self.reference or "").rpartition(".")[2].isdigit()

    @property
    def is_short(self) -> bool:
        return not isinstance(self.value, dict | list) and len(self.text) <= _SHORT

    @property
    def text(self) -> str:
        whole = isinstance(self.value, float) and self.value.is_integer()
        return str(int(self.value)) if whole else as_text(self.value)


def goal_facts(goal: str) -> list[Fact]:
    facts = []
    for label, kind, text in literals(goal):
        number = as_number(text.replace(",", "")) if kind == "number" else None
        labels = {stems(label)} - {frozenset()}
        facts.append(Fact(text if number is None else number, labels, guessed=kind == "name"))
    return facts


def result_facts(value: Json, reference: str, label: str, depth: int = 2) -> Iterator[Fact]:
    """`value`, if it could be an argument, and the first few values inside it."""
    if value is None:
        return
    if not isinstance(value, dict):
        yield Fact(value, {stems(label) or frozenset([label])}, reference)
    if depth and isinstance(value, dict):
        for key in [key for key in value if re.fullmatch(r"\w+", key)][:_MOST_FIELDS]:
            yield from result_facts(value[key], f"{reference}.{key}", key, depth - 1)
    elif depth and isinstance(value, list):
        for index, item in enumerate(value[:_MOST_ITEMS]):
            yield from result_facts(item, f"{reference}.{index}", label, depth - 1)
