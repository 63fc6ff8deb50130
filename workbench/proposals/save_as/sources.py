"""Where a literal may have come from: the goal, a variable of the run, or an earlier result."""

import itertools
import re
from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from planner.arguments import as_number
from planner.protocols import Json

NUMBER = r"(?<![\w.\\])-?\d+(?:,\d{3})*(?:\.\d+)?(?!\w|\.\d)"

_MOST_FIELDS = 2000
_QUOTED = re.compile(r"""(?<!\w)(["'`])(.{2,200}?)\1(?!\w)""")
_CODE = re.compile(r"\w[\w@./:-]*\w")


@dataclass(frozen=True)
class Source:
    path: str
    """A reference without its `$`."""
    value: Json
    chosen: bool = False
    """It is one of several items in a list, so taking it was a choice."""

    @property
    def variable(self) -> str:
        return self.path.partition(".")[0]

    @property
    def key(self) -> str:
        return self.path.rpartition(".")[2]


def fields_of(variables: Mapping[str, Json]) -> list[Source]:
    """The values and their parts: newest variable first, and within it shallowest first."""
    found = (_parts(Source(name, value)) for name, value in reversed(list(variables.items())))
    return [each for parts in found for each in itertools.islice(parts, _MOST_FIELDS)]


def _parts(whole: Source) -> Iterator[Source]:
    queue = deque([whole])
    while queue:
        yield (source := queue.popleft())
        value = source.value
        items = value.items() if isinstance(value, dict) else ()
        several = isinstance(value, list) and len(value) > 1
        pairs = enumerate(value) if isinstance(value, list) else items
        queue += [
            Source(f"{source.path}.{key}", item, source.chosen or several)
            for key, item in itertools.islice(pairs, _MOST_FIELDS)
            if re.fullmatch(r"\w+(-\w+)*", str(key))
        ]


def number_in(value: Json) -> int | float | None:
    """The number that a value is or spells, with or without commas between its thousands."""
    spelled = isinstance(value, str) and re.fullmatch(NUMBER, value)
    return as_number(value.replace(",", "") if spelled else value)


def is_same(literal: Json, value: Json, *, as_numbers: bool = False) -> bool:
    if as_numbers and (number := number_in(literal)) is not None:
        return number == number_in(value)
    return bool(literal == value) and not isinstance(value, bool)


def whole_words(text: str) -> str:
    return rf"(?<![\w\\]){re.escape(text)}(?!\w)"


def times_in(goal: str, literal: Json) -> int:
    """How often the goal names this text or number, or every one in this list."""
    if isinstance(literal, list):
        return min((times_in(goal, item) for item in literal), default=0)
    if (number := number_in(literal)) is not None:
        return [number_in(each) for each in re.findall(NUMBER, goal)].count(number)
    if not isinstance(literal, str) or not 1 < len(literal.strip()) <= len(goal):
        return 0
    return len(re.findall(whole_words(literal), goal, re.IGNORECASE))


def particulars(goal: str) -> list[str]:
    """What in a goal is plainly data: quoted phrases, codes, dates, addresses and file names."""
    codes = (word for word in _CODE.findall(goal) if re.search(r"[\d@./]", word))
    found = [*(match[2] for match in _QUOTED.finditer(goal)), *codes]
    return [each for each in found if number_in(each) is None]
