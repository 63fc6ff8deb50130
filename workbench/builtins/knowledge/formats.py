"""Reads each kind of file into sections of text, each with its heading or page."""

import io
import logging
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from html.parser import HTMLParser
from itertools import pairwise

from workbench.builtins.knowledge.log import Chunk
from workbench.errors import missing_extra
from workbench.workspace.loading.text import FileError, decode

_MAX_HEADING = 200


def _plain(data: bytes, source: str) -> Iterator[Chunk]:
    yield Chunk(text=decode(data, source, len(data)))


def _markdown(data: bytes, source: str) -> Iterator[Chunk]:
    from markdown_it import MarkdownIt

    text = decode(data, source, len(data))
    # The line that closes a YAML header would make a heading of it.
    header = re.match(r"---\n.*?\n---\n", text, re.DOTALL)
    skipped = header[0].count("\n") if header else 0
    lines = text.split("\n")
    tokens = MarkdownIt().disable("inline").parse("\n".join([""] * skipped + lines[skipped:]))
    sections, level, title, start = [], 0, "", 0
    for token, content in pairwise(tokens):
        if token.type == "heading_open" and token.map and not token.level:
            sections.append((level, title, "\n".join(lines[start : token.map[0]])))
            level, title, start = int(token.tag[1]), content.content, token.map[1]
    return _under_headings([*sections, (level, title, "\n".join(lines[start:]))])


def _under_headings(sections: list[tuple[int, str, str]]) -> Iterator[Chunk]:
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


class _Page(HTMLParser):
    """Keeps all the visible text: an extractor of articles would drop tables and short pages."""

    _UNSEEN = frozenset({"script", "style", "template", "svg", "nav"})
    _BLOCKS = re.compile(r"p|div|section|article|main|header|footer|aside|pre|blockquote|table|.l")
    _LINES = frozenset({"br", "li", "tr", "dt", "dd", "hr", "caption", "figcaption", "option"})

    def __init__(self) -> None:
        super().__init__()
        self.sections: list[tuple[int, list[str], list[str]]] = [(0, [], [])]
        self._into = self.sections[0][2]
        self._unseen: list[str] = []
        self._preformatted = False

    def handle_starttag(self, tag: str, attrs: object) -> None:
        if tag in self._UNSEEN:
            self._unseen.append(tag)
        elif self._unseen:
            return
        elif re.fullmatch("h[1-6]", tag):
            self.sections.append((int(tag[1]), [], []))
            self._into = self.sections[-1][1]
        elif tag == "title":
            self._into = self.sections[0][1]
        elif tag in ("td", "th"):
            self._into.append(" | ")
        elif tag in self._LINES:
            self._into.append("\n")
        elif self._BLOCKS.fullmatch(tag):
            self._preformatted |= tag == "pre"
            self._into = self.sections[-1][2]
            self._into.append("\n\n")

    def handle_endtag(self, tag: str) -> None:
        if tag in self._unseen:
            while self._unseen.pop() != tag:
                pass
        elif re.fullmatch("h[1-6]|title", tag):
            self._into = self.sections[-1][2]
        elif self._BLOCKS.fullmatch(tag):
            self._preformatted &= tag != "pre"
            self._into.append("\n\n")

    def handle_data(self, data: str) -> None:
        if not self._unseen:
            self._into.append(data if self._preformatted else re.sub(r"\s+", " ", data))


def _html(data: bytes, source: str) -> Iterator[Chunk]:
    page = _Page()
    page.feed(_declared_text(data) or decode(data, source, len(data)))
    page.close()
    return _under_headings(
        [
            (level, "".join(title), re.sub(r"[^\S\n]*\n\s*\n", "\n\n", "".join(body)))
            for level, title, body in page.sections
        ]
    )


def _declared_text(data: bytes) -> str | None:
    """Text that is valid UTF-8 is that, whatever the page says."""
    try:
        data.decode()
    except UnicodeDecodeError:
        if declared := re.search(rb"(?i)<meta[^>]+charset=[\"']?([\w-]+)", data[:4096]):
            with suppress(LookupError, UnicodeError):
                return data.decode(declared[1].decode())
    return None


def _pdf(data: bytes, source: str) -> list[Chunk]:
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
    return [Chunk(text=text, page=number) for number, text in enumerate(texts, 1)]


READERS: dict[str, Callable[[bytes, str], Iterable[Chunk]]] = {
    **dict.fromkeys((".md", ".markdown"), _markdown),
    **dict.fromkeys((".txt", ".text", ".rst"), _plain),
    **dict.fromkeys((".html", ".htm", ".xhtml"), _html),
    ".pdf": _pdf,
}
"""By suffix. Each raises FileError."""
