"""Reads each kind of file into sections of text, each with its heading or page."""

import io
import logging
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise

from workbench.builtins.knowledge.log import Chunk
from workbench.errors import missing_extra
from workbench.workspace.loading.text import Decoded, FileError, decode_bytes

_MAX_HEADING = 200


@dataclass(frozen=True)
class ExtractedText:
    sections: Iterable[Chunk]
    notice: str = ""
    """Names the encoding, if that was guessed."""


def _read_plain(data: bytes, source: str) -> ExtractedText:
    file = decode_bytes(data, source)
    return ExtractedText([Chunk(text=file.normalized)], file.notice)


def _read_markdown(data: bytes, source: str) -> ExtractedText:
    file = decode_bytes(data, source)
    return ExtractedText(_split_at_headings(file.normalized), file.notice)


def _read_html(data: bytes, source: str) -> ExtractedText:
    """Keeps all the visible text: an article extractor would drop tables and short pages."""
    from workbench.builtins.web.html import declared_encoding, to_markdown

    file = _decode_first(data, source, "utf-8", declared_encoding(data))
    title, text = to_markdown(file.normalized, drop=("nav",))
    return ExtractedText(_split_at_headings(text, title), file.notice)


def _decode_first(data: bytes, source: str, *encodings: str | None) -> Decoded:
    """A page that was saved again in another encoding still declares the old one."""
    for encoding in filter(None, encodings):
        with suppress(FileError):
            return decode_bytes(data, source, encoding)
    return decode_bytes(data, source)


def _split_at_headings(text: str, title: str = "") -> Iterator[Chunk]:
    from markdown_it import MarkdownIt

    # The line that closes a YAML header would make a heading of it.
    header = re.match(r"\s*---[ \t]*\n.*?\n---[ \t]*\n", text, re.DOTALL)
    skipped = header[0].count("\n") if header else 0
    lines = text.split("\n")
    tokens = MarkdownIt().disable("inline").parse("\n".join([""] * skipped + lines[skipped:]))
    sections, level, start = [], 0, 0
    for token, content in pairwise(tokens):
        if token.type == "heading_open" and token.map and not token.level:
            sections.append((level, title, "\n".join(lines[start : token.map[0]])))
            level, title, start = int(token.tag[1]), content.content, token.map[1]
    return _label_sections([*sections, (level, title, "\n".join(lines[start:]))])


def _label_sections(sections: list[tuple[int, str, str]]) -> Iterator[Chunk]:
    """From (level, title, body). A heading with nothing below it is itself the text."""
    trail: dict[int, str] = {}
    next_levels = [level for level, _, _ in sections[1:]]
    for (level, title, body), following in zip(sections, [*next_levels, 0], strict=True):
        title = " ".join(title.split())
        trail = {above: text for above, text in trail.items() if above < level} | {level: title}
        heading = " > ".join(dict.fromkeys(filter(None, trail.values())))[-_MAX_HEADING:]
        if len(title) > _MAX_HEADING or (not body.strip() and following <= level):
            body = f"{title}\n\n{body}"
        yield Chunk(text=body, heading=heading)


def _read_pdf(data: bytes, source: str) -> ExtractedText:
    try:
        from pypdf import PdfReader
    except ImportError:
        raise FileError(missing_extra("Reading a PDF", "knowledge"), source) from None

    # It logs each flaw that it works around, which would bury the progress lines.
    logging.getLogger("pypdf").setLevel(logging.CRITICAL)
    try:
        reader = PdfReader(io.BytesIO(data))
        locked = reader.is_encrypted and not reader.decrypt("")
        texts = [] if locked else [page.extract_text() for page in reader.pages]
    except Exception as error:
        problem = f"This PDF cannot be read ({error or type(error).__name__})."
        raise FileError(problem, source, fix="Export it again.") from error
    if locked:
        raise FileError("This PDF has a password.", source, fix="Save a copy without one.")
    if not any(text.strip() for text in texts):
        raise FileError("This PDF holds no text.", source, fix="If it is a scan, run OCR on it.")
    return ExtractedText([Chunk(text=text, page=page) for page, text in enumerate(texts, 1)])


READERS: dict[str, Callable[[bytes, str], ExtractedText]] = {
    **dict.fromkeys((".md", ".markdown"), _read_markdown),
    **dict.fromkeys((".txt", ".text", ".rst"), _read_plain),
    **dict.fromkeys((".html", ".htm", ".xhtml"), _read_html),
    ".pdf": _read_pdf,
}
"""By suffix. Each raises FileError."""
