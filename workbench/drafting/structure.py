"""Describes how a text file is laid out, and every way in which its values are written.

The first lines of a file rarely show its odd values, and those are what a tool gets wrong.
"""

import csv
import io
import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal
from xml.etree import ElementTree

from planner.protocols import Json
from workbench.drafting.columns import Column, column_of

_MAX_FIELDS = 30
_MAX_LISTED = 8
_MAX_VALUE = 80
_MAX_LINE = 160
_DELIMITERS = ",\t;|"


@dataclass(frozen=True)
class Structure:
    kind: Literal["table", "json", "jsonl", "xml", "text", "unknown"]
    fields: dict[str, str] = field(default_factory=dict)
    """What each column, or each path into a document, holds."""
    odd_lines: Sequence[str] = ()
    """In a table, rows with another number of cells. In text, a line of each form."""
    delimiter: str = ""
    preamble: int = 0
    """Lines above a table's header."""
    namespace: str = ""
    record: str = ""
    """The XML element that the columns describe."""
    columns: dict[str, Column] = field(default_factory=dict)


def structure_of(text: str) -> Structure:
    for read in (_json, _json_lines, _xml, _table):
        with suppress(ValueError, RecursionError, csv.Error, ElementTree.ParseError):
            if found := read(text):
                return found
    lines = _one_of_each_form(line for line in text.splitlines() if line.strip())
    return Structure("text", odd_lines=[line[:_MAX_LINE] for line in lines])


def _json(text: str) -> Structure | None:
    document = json.loads(text)
    is_nested = isinstance(document, dict | list)
    return Structure("json", _described(_leaves(document, "data"))) if is_nested else None


def _json_lines(text: str) -> Structure | None:
    records = [json.loads(line) for line in text.splitlines() if line.strip()]
    if not (records and all(isinstance(record, dict) for record in records)):
        return None
    return Structure("jsonl", _described(_leaves(records, "data")))


def _leaves(value: Json, path: str, depth: int = 0) -> Iterator[tuple[str, Json]]:
    if isinstance(value, list) and not any(isinstance(item, dict | list) for item in value):
        yield from ((f"{path} is a list of plain values", item) for item in value)
    elif isinstance(value, list):
        index = "ijklmn"[min(depth, 5)]
        for item in value:
            yield from _leaves(item, f"{path}[{index}]", depth + 1)
    elif isinstance(value, dict) and len(value) > _MAX_FIELDS:
        for key, item in value.items():
            yield f"the keys of {path}", key
            yield from _leaves(item, f"{path}[key]", depth)
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from _leaves(item, f"{path}[{json.dumps(key[:_MAX_VALUE])}]", depth)
    else:
        yield path, value


def _xml(text: str) -> Structure | None:
    # A document type can define entities that expand without bound.
    if not text.lstrip().startswith("<") or "<!ENTITY" in text:
        return None
    root = ElementTree.fromstring(text)

    def leaves(element: ElementTree.Element, above: str) -> Iterator[tuple[str, Json]]:
        path = f"{above}/{_local(element.tag)}"
        yield from ((f"{path}/@{name}", value) for name, value in element.attrib.items())
        if element.text and element.text.strip():
            yield path, element.text.strip()
        for child in element:
            yield from leaves(child, path)

    namespace = root.tag.partition("}")[0][1:] if "}" in root.tag else ""
    fields = _described(leaves(root, ""))
    # Its records are the commonest element that has fields.
    tags = Counter(_local(each.tag) for each in root.iter() if len(each) or each.attrib)
    record, count = tags.most_common(1)[0] if tags else ("", 0)
    if count < 2:
        return Structure("xml", fields, namespace=namespace)
    rows = [_record(each) for each in root.iterfind(f".//{{*}}{record}")]
    names = list(dict.fromkeys(name for row in rows for name in row))[:_MAX_FIELDS]
    cells = {name: [row.get(name, "") for row in rows] for name in names}
    return Structure("xml", fields, namespace=namespace, record=record, columns=_columns(cells))


def _record(element: ElementTree.Element) -> dict[str, str]:
    leaves = (each for each in element.iter() if not len(each) and each.text)
    return {**{_local(each.tag): (each.text or "").strip() for each in leaves}, **element.attrib}


def _local(tag: str) -> str:
    return tag.rpartition("}")[2]


def _columns(cells: Mapping[str, Sequence[str]]) -> dict[str, Column]:
    return {name: column_of(found, _variety(found)) for name, found in cells.items()}


def _table(text: str) -> Structure | None:
    """The delimiter is the one that gives the most rows the same number of cells."""
    best: tuple[tuple[int, int], Structure] | None = None
    for delimiter in (each for each in _DELIMITERS if each in text):
        reader = csv.reader(io.StringIO(text), delimiter=delimiter)
        ends, rows = [0], []
        for row in reader:
            rows.append(row)
            ends.append(reader.line_num)
        widths = Counter(len(row) for row in rows if any(row))
        width, count = widths.most_common(1)[0] if widths else (0, 0)
        if width < 2 or count < max(2, 0.6 * widths.total()):
            continue
        # A spreadsheet pads a title to the full width, with empty cells.
        full = (n for n, row in enumerate(rows) if len(row) == width < 2 * sum(map(bool, row)))
        if (top := next(full, None)) is None or (best and best[0] >= (count, width)):
            continue
        header, body = rows[top], [row for row in rows[top + 1 :] if any(row)]
        # With a number or a date in it, the first row may be data, which must not be dropped.
        if any(re.fullmatch(r"[^a-zA-Z]*\d[^a-zA-Z]*", name) and name.isascii() for name in header):
            continue
        cells = (
            (name, cell)
            for row in body
            if len(row) == width
            for name, cell in zip(header, row, strict=True)
        )
        whole = [row for row in body if len(row) == width]
        named = list(enumerate(header))[:_MAX_FIELDS] if whole else []
        columns = _columns({name: [row[at] for row in whole] for at, name in named})
        odd = [delimiter.join(row)[:_MAX_LINE] for row in body if len(row) != width][:3]
        best = (
            (count, width),
            Structure("table", _described(cells), odd, delimiter, ends[top], columns=columns),
        )
    return best[1] if best else None


def _described(leaves: Iterable[tuple[str, Json]]) -> dict[str, str]:
    values: dict[str, list[Json]] = defaultdict(list)
    for path, value in leaves:
        if path in values or len(values) < _MAX_FIELDS:
            values[path].append(value)
    return {path: _variety(found) for path, found in values.items()}


def _variety(values: Sequence[Json]) -> str:
    shown = [repr(value[:_MAX_VALUE] if isinstance(value, str) else value) for value in values]
    distinct = [value for value, _ in Counter(shown).most_common()]
    if len(distinct) <= _MAX_LISTED:
        text = f"one of {', '.join(distinct)}"
    else:
        forms = _one_of_each_form(shown)
        text = f"such as {', '.join(dict.fromkeys([*forms, *shown[:2]]))}"
    notes = []
    if len({value.strip("' ").casefold() for value in distinct}) < len(distinct):
        notes.append("the same value comes in different letter case or spacing")
    numeric = [each for each in values if isinstance(each, str) and re.search(r"\d", each)]
    if len(numeric) > len(values) / 2 and len(numeric) < len(values):
        others = (repr(each)[:_MAX_VALUE] for each in values if not re.search(r"\d", str(each)))
        notes.append(f"some hold no number: {', '.join(list(dict.fromkeys(others))[:4])}")
    return f"{text} ({'; '.join(notes)})" if notes else text


def _one_of_each_form(texts: Iterable[str]) -> list[str]:
    """The commonest forms first. A form is what is left without the particular words and digits."""
    examples: dict[str, str] = {}
    counts: Counter[str] = Counter()
    for text in texts:
        form = re.sub(r"\d+", "9", text[:_MAX_LINE])
        form = re.sub(r"\b[^\W\dA-Z]+|[A-Z][^\W\dA-Z]+", "a", form)
        form = re.sub(r"a(?: a)+", "a", form)
        examples.setdefault(form, text)
        counts[form] += 1
    return [examples[form] for form, _ in counts.most_common(_MAX_LISTED)]
