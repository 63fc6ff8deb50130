"""The lines of a page, including a tool's parameters. Folding a line never drops a character."""

import json
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import zip_longest

from textual.content import Content

from workbench.results import Json
from workbench.tui.text.styles import ACCENT, ALARM, FAINT, GOOD, concat, join, plain

LABEL_WIDTH = 11
_LONGEST_PROSE = 20_000
Row = tuple[Content, str]


@dataclass(frozen=True)
class Line:
    text: Content = field(default_factory=Content)
    """It may hold line breaks."""
    gutter: Content = field(default_factory=Content)
    """A prefix for the first row. Wrapped rows are indented by its width."""
    shade: str = ""
    """A style for the whole row."""
    code: bool = False
    """Folds at the edge and keeps every space, instead of folding between words."""
    beside: Content | None = None
    """A second column, which gets half of the width."""
    rule: bool = False


BLANK = Line()


def prose(text: Content | str, style: str = "", indent: int = 0) -> Line:
    return Line(plain(text, style) if isinstance(text, str) else text, plain(" " * indent))


def fact(label: str, text: Content | str, style: str = "") -> Line:
    content = plain(text, style) if isinstance(text, str) else text
    return Line(content, plain(label.ljust(LABEL_WIDTH), "bold"))


def facts(label: str, texts: Iterable[Content]) -> list[Line]:
    return [fact("" if number else label, text) for number, text in enumerate(texts)]


def heading(title: Content | str, note: Content | str = "") -> Line:
    title = plain(title, "bold") if isinstance(title, str) else title
    note = plain(note, FAINT) if isinstance(note, str) else note
    return Line(concat(title, "  " if note else "", note), rule=True)


def fold(lines: Iterable[Line], width: int) -> list[Row]:
    return [(row, line.shade) for line in lines for row in _rows(line, width)]


def _rows(line: Line, width: int) -> Iterator[Content]:
    room = max(width - line.gutter.cell_length, 8)
    if line.beside is None:
        pieces = _pieces(line.text, room, line.code)
    else:
        half = (room - 3) // 2
        columns = (_pieces(side, half, line.code) for side in (line.text, line.beside))
        pieces = [
            concat(left.truncate(half, pad=True), (" │ ", FAINT), right)
            for left, right in zip_longest(*columns, fillvalue=Content())
        ]
    if line.rule and (rest := room - pieces[-1].cell_length - 1) > 0:
        pieces[-1] = concat(pieces[-1], (" " + "─" * rest, "$foreground 25%"))
    indent = Content(" " * line.gutter.cell_length)
    for number, piece in enumerate(pieces):
        yield Content.assemble(indent if number else line.gutter, piece)


def _pieces(text: Content, width: int, code: bool) -> list[Content]:
    pieces = []
    for part in text.split(allow_blank=True):
        if part.cell_length <= width:
            pieces.append(part)
        else:
            pieces += part.fold(width) if code or len(part) > _LONGEST_PROSE else part.wrap(width)
    return pieces


def parameter_lines(schema: Mapping[str, Json]) -> list[Line]:
    required = schema.get("required", ())
    parameters = [
        _parameter(name, each if isinstance(each, dict) else {}, name in required)
        for name, each in schema.get("properties", {}).items()
    ]
    return facts("Takes", parameters or [plain("no named arguments", FAINT)])


def _parameter(name: str, schema: Mapping[str, Json], required: bool) -> Content:
    kind = schema.get("type", "any")
    kind = " or ".join(map(str, kind)) if isinstance(kind, list) else kind
    default = f" = {json.dumps(schema['default'])}" if "default" in schema else ", optional"
    return concat(
        (name, ACCENT),
        f": {kind}{'' if required else default}",
        (f"  {schema.get('description', '')}", FAINT),
    )


def grants(granted: list[str], widened: Collection[str] = ()) -> Content:
    """Each permission that a tool has, with the new ones highlighted."""
    if not granted:
        return plain("nothing: no files, network, variables, tools or model", GOOD)
    chips = [plain(f" ▲ {it} ", ALARM) if it in widened else plain(it) for it in granted]
    return join(chips, "  " if widened else " · ")
