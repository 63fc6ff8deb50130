"""Turns the literals of a step into parameters, or back into the results that they copy."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

from planner.protocols import Json
from planner.references import as_text, whole_reference
from workbench.proposals.save_as.rewriting import REFERENCE, Names
from workbench.proposals.save_as.sources import (
    NUMBER,
    Source,
    fields_of,
    is_same,
    number_in,
    particulars,
    times_in,
    whole_words,
)

_SHORTEST_COPY = 3
_NUMERIC = ("integer", "number")


@dataclass(frozen=True)
class Parameter:
    value: Json
    """What it was in the run."""
    schema: Mapping[str, Json] = field(default_factory=dict)
    """Of the argument that it first filled."""
    from_goal: bool = True


@dataclass
class Place:
    """One step's view of the run."""

    label: str
    results: list[Source]
    uses: Counter[str] = field(default_factory=Counter)
    """How often this step has used each literal of the goal."""


class Literals:
    def __init__(self, goal: str, variables: Mapping[str, Json], names: Names) -> None:
        self.goal = goal
        self.parameters = {name: Parameter(each, {}, False) for name, each in variables.items()}
        self.caveats: list[str] = []
        self._given = fields_of(variables)
        self._names = names
        self._used: set[str] = set()

    def whole(self, value: Json, key: str, schema: Json, place: Place) -> Json:
        """Replaces each value that, as a whole, has a source."""
        if value is None or isinstance(value, bool) or value in ("", [], {}):
            return value
        if isinstance(value, str) and REFERENCE.search(value):
            return value
        schema = schema if isinstance(schema, Mapping) else {}
        if path := self._source(value, key, schema, place):
            return f"${path}"
        if isinstance(value, list):
            return [self.whole(item, key, schema.get("items"), place) for item in value]
        if isinstance(value, dict):
            inner = schema.get("properties", {})
            return {k: self.whole(item, k, inner.get(k), place) for k, item in value.items()}
        return value

    def within(self, text: Json, key: str, place: Place) -> Json:
        """Replaces what has a source inside a longer text."""

        def source(token: str) -> str | None:
            if token == text:
                return None  # A whole reference would change its type.
            for each in self.inputs():
                if as_text(each.value) == token:
                    return each.path
            number = number_in(token)
            value = number if number is not None and as_text(number) == token else token
            return self._source(value, f"{key}_part", {}, place, loosely=token)

        return fill(text, [*self.inputs(), *place.results], source, particulars(self.goal))

    def inputs(self) -> list[Source]:
        made = {name: p.value for name, p in self.parameters.items() if p.from_goal}
        return [*self._given, *reversed(fields_of(made))]

    def _source(
        self, value: Json, key: str, schema: Mapping[str, Json], place: Place, loosely: str = ""
    ) -> str | None:
        """`loosely` is the value's spelling inside a text, where its type does not matter."""

        def fits(source: Source) -> bool:
            numeric = schema.get("type") in _NUMERIC
            same = is_same(value, source.value, as_numbers=numeric)
            return as_text(source.value) == loosely if loosely else same

        copies = list(filter(fits, place.results))
        listed = (each for each in self.inputs() if each.chosen)
        if given := next(filter(fits, [*self._given, *listed]), None):
            return given.path
        if times := times_in(self.goal, value):
            made = [n for n, p in self.parameters.items() if p.from_goal and p.value == value]
            # A result may equal a value of the goal by chance. Then each is meant once.
            computed = any(c.path == c.variable and c.path not in self._used for c in copies)
            if not (computed and len(made) >= times):
                return self._parameter(Parameter(value, schema), key, made, times, place)
        return self._copy(copies, key, place) if copies else None

    def _parameter(self, new: Parameter, key: str, made: list[str], times: int, at: Place) -> str:
        """In `add 2 and 2`, the two arguments of one step are two parameters."""
        turn = min(at.uses[repr(new.value)], times - 1)
        at.uses[repr(new.value)] += 1
        if turn < len(made):
            return made[turn]
        self.parameters[name := self._names.fresh(key)] = new
        return name

    def _copy(self, copies: list[Source], key: str, place: Place) -> str:
        best = min(copies, key=lambda c: (c.key != key, c.path in self._used, c.chosen))
        self._used.add(best.path)
        if best.chosen:
            self.caveats.append(f"{place.label} always takes ${best.path}, the item chosen then.")
        elif others := [each for each in copies if each.key != key != best.key and each != best]:
            self.caveats.append(
                f"{place.label} takes ${best.path}, but ${others[0].path} had the same value."
            )
        return best.path


def fill(
    text: Json,
    sources: Iterable[Source],
    source_of: Callable[[str], str | None],
    phrases: Iterable[str] = (),
) -> Json:
    """Offers `source_of` each number and each known phrase in the text, outside its references."""
    if not isinstance(text, str) or whole_reference(text):
        return text
    known = {*phrases, *(each.value for each in sources if isinstance(each.value, str))}
    present = [each for each in known if len(each.strip()) >= _SHORTEST_COPY and each in text]
    patterns = [*map(whole_words, sorted(present, key=len, reverse=True)), NUMBER]

    def replaced(match: re.Match[str]) -> str:
        path = None if match["reference"] else source_of(match[0])
        return f"${{{path}}}" if path else match[0]

    return re.sub("|".join([f"(?P<reference>{REFERENCE.pattern})", *patterns]), replaced, text)


def residue(text: str) -> str:
    """The words of a text that stay the same in every run."""
    return REFERENCE.sub(" ", text)
