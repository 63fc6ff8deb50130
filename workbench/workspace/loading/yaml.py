"""YAML read into JSON values, with the line of each and without YAML's surprises.

`no` and `010` stay text, a repeated key is an error, and aliases count toward the limits.
"""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from planner.protocols import Json
from workbench.workspace.loading.text import MAX_DEPTH, FileError, line_at, unfence

MAX_VALUES = 50_000
MAX_CHARACTERS = 4 * 2**20

Place = tuple[str | int, ...]

_TOO_DEEP = f"The YAML nests deeper than the limit of {MAX_DEPTH} levels."
_CONSTANTS = {"": None, "~": None, "null": None, "true": True, "false": False}
_NUMBER = re.compile(r"[-+]?(?:(?:0|[1-9][0-9_]{0,30})(\.[0-9]*)?|(\.[0-9]+))([eE][-+]?[0-9]+)?")
_UNPRINTABLE = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x84\x86-\x9f\ud800-\udfff\ufffe\uffff]")
_CORE_TAG = re.compile(r"!|tag:yaml\.org,2002:(str|int|float|bool|null|map|seq)")


@dataclass
class YamlDocument:
    source: str
    data: Json = None
    lines: dict[Place, int] = field(default_factory=dict)
    spellings: dict[Place, str] = field(default_factory=dict)
    """Numbers and booleans as typed, for a field that wants `1.10` as text."""

    def error(self, problem: str, place: Place, fix: str = "") -> FileError:
        while place and place not in self.lines:
            place = place[:-1]
        return FileError(problem, self.source, self.lines.get(place), fix)


def load_document(text: str, source: str) -> YamlDocument:
    import yaml

    typed = unfence(text)
    text = even_indentation(typed)
    if odd := _UNPRINTABLE.search(text):
        problem = f"The text holds the control character {odd[0]!r}."
        raise FileError(problem, source, line_at(text, odd.start()), "Remove it.")
    loader = yaml.CSafeLoader if yaml.__with_libyaml__ else yaml.SafeLoader
    try:
        return _Builder(yaml.parse(text, loader), YamlDocument(source)).build()
    except yaml.MarkedYAMLError as error:
        if "nesting depth" in (error.problem or "") and error.problem_mark:
            raise FileError(
                _TOO_DEEP, source, error.problem_mark.line + 1, "Flatten it."
            ) from error
        # What is never closed shows only at the end, far from the line to mend.
        unclosed = re.search("flow|quoted|simple key", error.context or "")
        mark = error.context_mark if unclosed else error.problem_mark
        problem = f"This is not valid YAML: {error.problem} {error.context or ''}".rstrip() + "."
        fix = "Write `key: value`, indent evenly, and close every quote and bracket."
        if (tab := re.search(r"(?m)^ *\t[ \t]*\S", typed)) and re.search(r"(?m)^ +\S", typed):
            line = line_at(typed, tab.start())
            fix = f"Line {line} is indented with a tab and others with spaces. Use spaces."
        raise FileError(problem, source, mark.line + 1 if mark else None, fix) from error


def even_indentation(text: str) -> str:
    """Turns the tabs and no-break spaces that indent a line, or follow its key, into spaces."""
    if "\t" not in text and "\xa0" not in text:
        return text
    text = re.sub(r"(?m)^[\t\xa0][\t\xa0 ]*", lambda run: run[0].expandtabs(4), text)
    start = r"(?m)^[ \xa0]*+(?:-[ \xa0]++)?(?:[\w-]++:[ \xa0]*+)?"
    return re.sub(start, lambda run: run[0].replace("\xa0", " "), text)


def plain_value(text: str) -> Json:
    """What an unquoted scalar means."""
    if text.lower() in _CONSTANTS:
        return _CONSTANTS[text.lower()]
    if number := _NUMBER.fullmatch(text):
        digits = text.replace("_", "")
        if not any(number.groups()):
            return int(digits)
        if math.isfinite(float(digits)):
            return float(digits)
    return text


class _Builder:
    """Works from the parser's events, so that a limit stops it before the damage is done."""

    def __init__(self, events: Iterator[Any], document: YamlDocument) -> None:
        self._events = events
        self._document = document
        self._anchors: dict[str, tuple[Json, int, int, int]] = {}
        self._values = self._characters = self._deepest = 0

    def build(self) -> YamlDocument:
        for event in self._events:
            if _kind(event) == "DocumentStart":
                first = next(self._events)
                value = self._value(first, ())
                if value is not None and self._document.data is not None:
                    raise self._error("A second YAML document starts here.", event, "Remove `---`.")
                if value is not None:
                    self._document.data = value
                    self._document.lines[()] = first.start_mark.line + 1
        return self._document

    def _value(self, event: Any, place: Place) -> Json:
        if _kind(event) == "Alias":
            if event.anchor not in self._anchors:
                problem = f"The alias *{event.anchor} names nothing that is complete above it."
                raise self._error(problem, event, "If it is text, put it in quotes.")
            value, values, characters, height = self._anchors[event.anchor]
            self._count(event, values, characters, len(place) + height)
            return value
        if event.tag and not _CORE_TAG.fullmatch(event.tag):
            problem = f"The YAML tag {event.tag} is not supported."
            raise self._error(problem, event, "If it is text, put it in quotes.")
        values, characters, deepest = self._values, self._characters, self._deepest
        self._deepest = 0
        self._count(event, 1, len(getattr(event, "value", "")), len(place))
        read = {"Scalar": self._scalar, "SequenceStart": self._list, "MappingStart": self._mapping}
        value = read[_kind(event)](event, place)
        if event.anchor:
            size = self._values - values, self._characters - characters, self._deepest - len(place)
            self._anchors[event.anchor] = (value, *size)
        self._deepest = max(deepest, self._deepest)
        return value

    def _scalar(self, event: Any, place: Place) -> Json:
        if event.style or (event.tag or "").endswith("str"):
            return event.value
        if curly := re.fullmatch("\u201c([^\u201c\u201d]*)\u201d|\u2018(.*)\u2019", event.value):
            return curly[1] or curly[2] or ""
        value = plain_value(event.value)
        if isinstance(value, int | float):
            self._document.spellings[place] = event.value
        return value

    def _list(self, _: Any, place: Place) -> list[Json]:
        items: list[Json] = []
        while _kind(event := next(self._events)) != "SequenceEnd":
            self._document.lines[*place, len(items)] = event.start_mark.line + 1
            items.append(self._value(event, (*place, len(items))))
        return items

    def _mapping(self, _: Any, place: Place) -> dict[str, Json]:
        own: dict[str, Json] = {}
        while _kind(event := next(self._events)) != "MappingEnd":
            if _kind(event) != "Scalar":
                fix = "Put a value that starts with {{ or [ in quotes."
                raise self._error("A key must be plain text.", event, fix)
            if (key := event.value) in own:
                first = self._document.lines[*place, key]
                problem = f"The key '{key}' is already given on line {first}."
                raise self._error(problem, event, "Keep one of them.")
            self._count(event, 0, len(key), len(place))
            self._document.lines[*place, key] = event.start_mark.line + 1
            own[key] = self._value(next(self._events), (*place, key))
        merged = own.pop("<<", [])
        for other in merged if isinstance(merged, list) else [merged]:
            if not isinstance(other, dict):
                raise self._document.error("`<<` merges only mappings.", (*place, "<<"))
            own = other | own
        return own

    def _count(self, event: Any, values: int, characters: int, depth: int) -> None:
        self._values += values
        self._characters += characters
        self._deepest = max(self._deepest, depth)
        if depth > MAX_DEPTH:
            raise self._error(_TOO_DEEP, event, "Flatten it.")
        if self._values > MAX_VALUES or self._characters > MAX_CHARACTERS:
            problem = (
                f"With its aliases expanded, the YAML passes the limit of {MAX_VALUES:,} values "
                f"or {MAX_CHARACTERS // 2**20} MB."
            )
            raise self._error(problem, event, "Make it smaller.")

    def _error(self, problem: str, event: Any, fix: str) -> FileError:
        return FileError(problem, self._document.source, event.start_mark.line + 1, fix)


def _kind(event: object) -> str:
    return type(event).__name__.removesuffix("Event")
