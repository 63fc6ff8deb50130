"""Works out how a table's column is written: as numbers, as dates, or in mixed letter case.

A column that could be read in two ways, such as `1,234` or `01/02/2026`, is left as text.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

_MAX_CHECKED = 2000
_DATE_FORMATS = (
    *("%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%m-%Y", "%m-%d-%Y"),
    *("%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%b %d, %Y", "%B %d, %Y"),
)
_TIME_FORMATS = ("", " %H:%M", " %H:%M:%S", "T%H:%M:%S", "T%H:%M:%S%z")


@dataclass(frozen=True)
class Column:
    values: str
    """Examples of them."""
    kind: Literal["text", "mixed case", "number", "date"] = "text"
    format: str = ""
    """A number's decimal mark, or a date's strptime format."""
    gaps: bool = False
    """Some cells hold no value."""
    unit: str = ""
    """The currency or unit that each number has."""


def number_pattern(mark: str) -> str:
    """The groups are the sign, the currency, the whole part, the fraction and the unit."""
    group = r"[ ',]" if mark == "." else r"[ '.]"
    whole = rf"[1-9]\d{{0,2}}(?:{group}\d{{3}})+|0|[1-9]\d*"
    return rf"(-?)([$€£¥]|[A-Z]{{3}}(?= )|) ?({whole})(?:[{mark}](\d+))? ?([^\d\s.,)-]*)"


def column_of(cells: Sequence[str], examples: str) -> Column:
    values = [cell.strip() for cell in cells[:_MAX_CHECKED]]
    filled = [value for value in values if re.search(r"\d", value)]
    if len(filled) > len(values) / 2:
        gaps = len(filled) < len(values)
        if mark := _decimal_mark(filled):
            return Column(examples, "number", mark, gaps, _unit(filled[0], mark) or "")
        formats = (day + time for day in _DATE_FORMATS for time in _TIME_FORMATS)
        fitting = [form for form in formats if all(_is_date(value, form) for value in filled)]
        if len(fitting) == 1:
            return Column(examples, "date", fitting[0], gaps)
    mixed = len({value.lower() for value in values}) < len(set(values))
    return Column(examples, "mixed case" if mixed else "text")


def _decimal_mark(values: Sequence[str]) -> str | None:
    marks = []
    for mark in ".,":
        # `5 kg` and `300 g` cannot be added up.
        units = {_unit(value, mark) for value in values}
        if len(units) == 1 and None not in units:
            marks.append(mark)
    has_marks = any(mark in value for value in values for mark in ".,")
    return marks[0] if len(marks) == 1 or (marks and not has_marks) else None


def _unit(value: str, mark: str) -> str | None:
    match = re.fullmatch(number_pattern(mark), value)
    return match[2] + match[5] if match else None


def _is_date(value: str, form: str) -> bool:
    try:
        datetime.strptime(value, form)
    except ValueError:
        return False
    return True
