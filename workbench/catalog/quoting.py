"""Quotes the prose in a header, which YAML would refuse at a colon or cut short at a `#`."""

import re
import textwrap

from workbench.catalog.fields import KEYS
from workbench.workspace.loading.fitting import fold
from workbench.workspace.loading.text import FileError
from workbench.workspace.loading.yaml import even_indentation

_ENTRY = re.compile(
    r"""(?P<lead> *+(?:- ++)?)(?P<key>["']?[\w$][\w -]{0,60}["']?) *:(?P<value>.*)"""
)
_QUOTED = re.compile(r"""("(?:[^"\\]|\\.)*+"|'(?:[^']|'')*+')(\s+#.*)?""", re.DOTALL)
_BAD_ESCAPE = re.compile(r"""\\(?![0abtnvfre "/\\N_LP\n]|x[0-9a-fA-F]{2}|[uU][0-9a-fA-F]{4})""")
_BLOCK = re.compile(r"[|>][-+0-9]{0,2}(\s+#.*)?")
_PLACEHOLDERS = re.compile(r"\[.*\][^\n#]*[^\s#]")
"""Other agents write `argument-hint: [file] [format]`, which starts as a list does."""
_HINTS = {"schemahint", "parameters", "args"}
_TYPED = {"default", "required", "type", "enum", "minimum", "maximum"}


def quote_prose(text: str, source: str, offset: int) -> str:
    """The header with the same number of lines. `offset` lines of the file come before it."""
    if text.lstrip().startswith("{"):
        return text
    lines = textwrap.dedent(even_indentation(text)).split("\n")
    section, number = "", 0
    while number < len(lines):
        start, entry = number, _ENTRY.fullmatch(lines[number])
        number += 1
        if not entry:
            continue
        key, depth, value = fold(entry["key"].strip("\"'")), len(entry["lead"]), entry["value"]
        section = section if depth else key
        # `name:tally` lacks its space, but `- https://example.org` is no key at all.
        if value[:1].strip() and (key not in KEYS if not depth else "-" in entry["lead"]):
            continue
        if value[:1].strip() and depth and section != "permissions":
            continue
        value, described = value.strip(), key == "description" and not depth
        if (not value or re.match(r"#(\s|$)|&\w+$", value)) and not described:
            continue
        while number < len(lines) and not lines[number][: depth + 1].strip():
            number += 1
        head = f"{entry['lead']}{entry['key']}: "
        lines[start] = head + value
        if _BLOCK.fullmatch(value):
            continue
        rest = lines[start + 1 : number]
        whole = "\n".join([value, *rest]).strip()
        prose = key == "description" or (depth > 0 and section in _HINTS and key not in _TYPED)
        hint = not depth and key == "argumenthint" and _PLACEHOLDERS.fullmatch(whole)
        if hint or _needs_quotes(whole, prose, described, text):
            if not depth:
                _refuse_swallowed_key(rest, source, offset + start + 2)
            lines[start:number] = [head + _quoted(whole), *[""] * len(rest)]
    return "\n".join(lines)


def _needs_quotes(value: str, prose: bool, described: bool, header: str) -> bool:
    if not value:
        return False
    if value[0] in "\"'":
        if _QUOTED.fullmatch(value):
            return value[0] == '"' and _BAD_ESCAPE.search(value.replace("\\\\", "")) is not None
        return prose and value[0] in value[1:]
    if value[0] in "[{":
        # An opening bracket that is never closed is left for YAML to report.
        return described and re.search(r"[]}]", value) is not None
    if re.fullmatch(r"\*[\w-]+", value) and f"&{value[1:]}" in header:
        return False
    if re.match(r"&[\w-]+\s|!!", value):
        return False
    if prose:
        return described or re.search(r":(\s|$)|\s#|^[@`%*!&|>,]|^[-?]( |$)", value) is not None
    return value[0] in "@`%" or re.search(r":(\s|$)", re.split(r"\s#", value)[0]) is not None


def _refuse_swallowed_key(lines: list[str], source: str, first: int) -> None:
    for number, line in enumerate(lines, first):
        if (entry := _ENTRY.fullmatch(line)) and entry["key"] in KEYS.values():
            problem = f"'{entry['key']}' is indented, which makes it part of the text above."
            raise FileError(problem, source, number, "Remove the spaces before it.")


def _quoted(value: str) -> str:
    if _QUOTED.fullmatch(value) and value.endswith('"'):
        value = value[1:-1]
    elif curly := re.fullmatch("\u201c([^\u201c\u201d]*)\u201d|\u2018([^\u2018]*)\u2019", value):
        value = curly[1] or curly[2] or ""
    lines = "\n".join(line.strip() for line in value.split("\n"))
    folded = re.sub(r"\n(\n*)", lambda breaks: breaks[1] or " ", lines)
    escaped = (c if c.isprintable() and c not in '"\\' else f"\\U{ord(c):08x}" for c in folded)
    return f'"{"".join(escaped)}"'
