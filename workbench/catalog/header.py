"""Finds the header of a Skill.md, in any of the ways that people write one."""

import re
import textwrap
from itertools import pairwise
from typing import TYPE_CHECKING

from workbench.catalog.fields import KEYS
from workbench.workspace.formats.json import load_json
from workbench.workspace.formats.text import FileError, unfence
from workbench.workspace.formats.validation import fold_key
from workbench.workspace.formats.yaml import (
    YamlDocument,
    load_document,
    normalize_indentation,
    plain_value,
)

if TYPE_CHECKING:
    from markdown_it.token import Token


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

MAX_LINES = 2000

_OPENING = re.compile(r"\s*+(-{3,}+|[\u2013\u2014]-?)\s*+(yaml|#.*)?")
_CLOSING = re.compile(r"(-{3,}|[\u2013\u2014]-?|\.\.\.)\s*")
_FENCE = re.compile(r"\s*+(`{3,}|~{3,})\s*+\w*+\s*+")
_KEY = re.compile(r"""\s*["']?([\w -]+)["']?\s*:""")
_PREAMBLE = re.compile(r"\s*(#.*|<!--.*-->\s*)?")
_TABLE_TITLES = {"key", "field", "property", "attribute", "setting", ""}


def _quote_prose(text: str, source: str, offset: int) -> str:
    """Quotes the prose that YAML would refuse at a colon or cut short at a `#`.

    The number of lines is kept. `offset` lines of the file come before the header.
    """
    if text.lstrip().startswith("{"):
        return text
    lines = textwrap.dedent(normalize_indentation(text)).split("\n")
    section, number = "", 0
    while number < len(lines):
        start, entry = number, _ENTRY.fullmatch(lines[number])
        number += 1
        if not entry:
            continue
        key, depth, value = fold_key(entry["key"].strip("\"'")), len(entry["lead"]), entry["value"]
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
            lines[start:number] = [head + _quote(whole), *[""] * len(rest)]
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


def _quote(value: str) -> str:
    if _QUOTED.fullmatch(value) and value.endswith('"'):
        value = value[1:-1]
    elif curly := re.fullmatch("\u201c([^\u201c\u201d]*)\u201d|\u2018([^\u2018]*)\u2019", value):
        value = curly[1] or curly[2] or ""
    lines = "\n".join(line.strip() for line in value.split("\n"))
    folded = re.sub(r"\n(\n*)", lambda breaks: breaks[1] or " ", lines)
    escaped = (c if c.isprintable() and c not in '"\\' else f"\\U{ord(c):08x}" for c in folded)
    return f'"{"".join(escaped)}"'


def split_header(text: str, source: str) -> tuple[YamlDocument | None, str]:
    """The header, or None for plain Markdown, and the body. Raises FileError."""
    text = unfence(text)
    if text.lstrip("\n").startswith((" ", "\t")):
        text = textwrap.dedent(text)
    lines = text.split("\n")
    start = next((n for n, line in enumerate(lines) if not _PREAMBLE.fullmatch(line)), len(lines))
    titled = any(line.strip() for line in lines[:start])
    for read in (_read_front_matter, _read_fenced, _read_table, _read_bare):
        if start < len(lines) and (found := read(lines, start, titled, source)):
            header, end = found
            if not isinstance(header.data, dict | None):
                fix = "Write one `key: value` on each line, such as `description: Sum a column.`"
                raise header.error("The header is not a set of keys.", (), fix)
            header.data = header.data or {}
            return header, _trim([*lines[:start], *lines[end:]])
    _refuse_buried_header(lines, start, source)
    return None, _trim(lines)


def summary(body: str) -> str:
    """The first paragraph of plain Markdown, else its first words of any kind."""
    tokens = _markdown(body[:10_000])
    inline = [(before, t) for before, t in pairwise(tokens) if t.content]
    paragraphs = [t for before, t in inline if before.type == "paragraph_open" and not before.level]
    for token in (*paragraphs, *(token for token in tokens if token.type != "html_block")):
        if words := token.content.split():
            return textwrap.shorten(" ".join(words), 500, placeholder=" ...")
    return ""


def _read_front_matter(
    lines: list[str], start: int, titled: bool, source: str
) -> tuple[YamlDocument, int] | None:
    if not _OPENING.fullmatch(lines[start]):
        return None
    end = next((n for n in range(start + 1, len(lines)) if _CLOSING.fullmatch(lines[n])), None)
    # Under a title, dashes are as likely to be a rule.
    if titled and not _looks_like_header(lines[start + 1 : end]):
        return None
    if end is None:
        fix = "End it with a line that holds only `---`."
        raise FileError("The header that starts here is never closed.", source, start + 1, fix)
    header = _parse_yaml(lines, start + 1, end, source)
    after = next((n for n in range(end + 1, len(lines)) if lines[n].strip()), len(lines))
    rest = lines[after : after + 50]
    closing = next((n for n, line in enumerate(rest) if _CLOSING.fullmatch(line)), None)
    if (
        closing
        and _has_known_key(rest[0])
        and rest[0].islower()
        and all(map(str.strip, rest[:closing]))
    ):
        problem = "This line ends the header, but more of the header follows it."
        raise FileError(problem, source, end + 1, "Remove it.")
    return header, end + 1


def _read_fenced(
    lines: list[str], start: int, titled: bool, source: str
) -> tuple[YamlDocument, int] | None:
    if not _FENCE.fullmatch(lines[start]):
        return None
    fence = _markdown("\n".join(lines[start : start + MAX_LINES]))[0]
    end = start + (fence.map or (0, 0))[1]
    inside = lines[start + 1 : end - 1]
    if not _looks_like_header(inside) or _FENCE.fullmatch(next(filter(str.strip, inside))):
        return None
    header, body = split_header("\n" * (start + 1) + "\n".join(inside), source)
    if header and not body:
        return header, end
    if titled:
        return None
    problem = "The header and some of the text after it are inside this code fence."
    raise FileError(problem, source, start + 1, "Remove the fence.")


def _read_bare(
    lines: list[str], start: int, titled: bool, source: str
) -> tuple[YamlDocument, int] | None:
    """A header whose opening dashes, or both rows of dashes, were forgotten."""
    if not _has_known_key(lines[start]):
        return None
    end = start
    for number in range(start, len(lines)):
        line = lines[number]
        if _CLOSING.fullmatch(line):
            end = number
            break
        if line.strip():
            if number > end and not (_has_known_key(line) or line[0] in " \t"):
                break
            end = number + 1
    if not _looks_like_header(lines[start:end]):
        return None
    closed = end < len(lines) and _CLOSING.fullmatch(lines[end]) is not None
    return _parse_yaml(lines, start, end, source), end + closed


def _read_table(
    lines: list[str], start: int, titled: bool, source: str
) -> tuple[YamlDocument, int] | None:
    # Markdown's own tables need a row of dashes and drop what follows a stray bar, so the
    # rows are cut here.
    rows: list[tuple[int, str]] = []
    end = start
    for number in range(start, min(len(lines), start + MAX_LINES)):
        if not (line := lines[number].strip()):
            continue
        if "|" not in line or (number > end and not _has_known_key(_cells(line)[0] + ":")):
            break
        end = number + 1
        if not re.fullmatch(r"[|:\s-]+", line):
            rows.append((end, line))
    if len(rows) == 2 and {"name", "description"} <= set(map(fold_key, _cells(rows[0][1]))):
        keys, values = (_cells(row) for _, row in rows)
        if len(keys) != len(values) or titled:
            return None
        pairs = [(rows[1][0], key, value) for key, value in zip(keys, values, strict=True)]
    else:
        cut = ((number, [*_cells(row, 1), ""]) for number, row in rows)
        pairs = [(number, cells[0], cells[1]) for number, cells in cut]
    if pairs and fold_key(pairs[0][1]) in _TABLE_TITLES:
        del pairs[0]
    if "description" not in (fold_key(key) for _, key, _ in pairs):
        return None
    header = YamlDocument(source, {}, {(): start + 1})
    for number, key, value in pairs:
        if key in header.data:
            raise FileError(f"The key '{key}' is given twice.", source, number, "Keep one of them.")
        header.lines[key,] = number
        header.data[key] = _cell_value(key, value, source, number)
    return header, end


def _cells(row: str, cuts: int = 0) -> list[str]:
    inside = re.sub(r"^\||(?<!\\)\|$", "", row)
    cells = (cell.strip() for cell in re.split(r"(?<!\\)\|", inside, maxsplit=cuts))
    return [re.sub(r"^(\*\*|`)([^`*]*)\1$", r"\2", cell).replace("\\|", "|") for cell in cells]


def _cell_value(key: str, text: str, source: str, line: int) -> object:
    if fold_key(key) in ("name", "description"):
        return re.sub(r'^"([^"]*)"$', r"\1", text)
    if text.startswith(("{", "[")):
        try:
            return load_json(text, source)
        except FileError:
            return load_document("\n" * (line - 1) + text, source).data
    if fold_key(key) == "permissions" and ":" in text:
        return load_document("\n" * (line - 1) + f"{{{text}}}", source).data
    return plain_value(text)


def _parse_yaml(lines: list[str], start: int, end: int, source: str) -> YamlDocument:
    if end - start > MAX_LINES:
        problem = f"The header is longer than the limit of {MAX_LINES:,} lines."
        raise FileError(problem, source, start, "Move text into the body.")
    text = _quote_prose(unfence("\n".join(lines[start:end])), source, start)
    return load_document("\n" * start + text + "\n", source)


def _refuse_buried_header(lines: list[str], start: int, source: str) -> None:
    """Read as plain Markdown, such a file would lose its permissions silently."""
    fix = "Start the file with `---`, then `key: value` lines, then `---`."
    if start < len(lines) and lines[start].strip() == "+++":
        raise FileError("The header is TOML, but it must be YAML.", source, start + 1, fix)
    for number, line in enumerate(lines[:30]):
        if _FENCE.fullmatch(line) and number > start + 2:
            return
        if re.fullmatch(r"\W*--\s*", line[:200]) and _looks_like_header(
            lines[number + 1 : number + 4]
        ):
            raise FileError("Other text comes before this header.", source, number + 1, fix)


def _key(line: str) -> str:
    return fold_key(match[1]) if (match := _KEY.match(line[:100])) else ""


def _has_known_key(line: str) -> bool:
    return _key(line) in KEYS


def _looks_like_header(lines: list[str]) -> bool:
    keys = set(map(_key, lines[:MAX_LINES])) & KEYS.keys()
    return len(keys) > 1 or any(line.startswith("description:") for line in lines[:MAX_LINES])


def _trim(lines: list[str]) -> str:
    filled = [number for number, line in enumerate(lines) if line.strip()]
    return "\n".join(lines[filled[0] : filled[-1] + 1]).rstrip() if filled else ""


def _markdown(text: str) -> "list[Token]":
    from markdown_it import MarkdownIt

    return MarkdownIt("commonmark").enable("table").disable("inline").parse(text)
