"""Turns a response into text for a model to read."""

import codecs
import re
import warnings
from collections.abc import Callable
from contextlib import suppress
from html.parser import HTMLParser

from workbench.errors import ToolError, missing_extra

_BINARY = re.compile(r"(image|audio|video|font)/(?!svg)|application/(pdf|zip|gzip)")
_CHARSET = re.compile(r"""(?:charset|encoding)\s*=\s*["']?([\w-]+)""", re.IGNORECASE)
_HIDDEN = {"script", "style", "noscript", "template", "svg"}
_BLOCK = re.compile(r"p|div|br|hr|li|tr|dt|dd|h[1-6]|title|pre|section|article|blockquote|table")


def page_text(body: bytes, content_type: str, url: str, note: Callable[[str], None]) -> str:
    """The main text of an HTML page; any other text as it is."""
    kind = content_type.partition(";")[0].strip().lower()
    text = "\0" if _BINARY.match(kind) else _decoded(body, content_type)
    if "\0" in text:
        raise ToolError(f"{url} is not text but {kind or 'binary data'}, so it cannot be read.")
    if "html" not in kind and (kind or not re.match(r"(?i)\s*<(!doctype )?html", text)):
        return text
    # Importing trafilatura warns of a proxy library that only its own downloader would use.
    warnings.filterwarnings("ignore", "SOCKS support in urllib3")
    try:
        import trafilatura
    except ImportError:
        note(missing_extra("Telling a page's main text from its menus", "web"))
        main = None
    else:
        main = trafilatura.extract(text, url=url, output_format="markdown", include_links=True)
    if not (found := main or visible_text(text)):
        raise ToolError(f"{url} has no text. It may need JavaScript, which is not run.")
    return found


def visible_text(html: str) -> str:
    reader = _Reader()
    # The parser asserts on some malformed declarations; what came before them still counts.
    with suppress(AssertionError):
        reader.feed(html)
        reader.close()
    lines = (" ".join(line.split()) for line in "".join(reader.pieces).splitlines())
    return "\n".join(filter(None, lines))


def _decoded(body: bytes, content_type: str) -> str:
    if body.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return body.decode("utf-16", errors="replace")
    if body.startswith(codecs.BOM_UTF8):
        return body.decode("utf-8-sig", errors="replace")
    head = body[:2048].decode("latin-1").lstrip()
    if declared := _CHARSET.search(content_type) or (head[:1] == "<" and _CHARSET.search(head)):
        with suppress(LookupError, UnicodeError):
            # The web says Latin-1 for Windows-1252.
            name = codecs.lookup(declared[1]).name
            text = body.decode("cp1252" if name == "iso8859-1" else name, errors="replace")
            return text.encode(errors="replace").decode()
    try:
        return body.decode()
    except UnicodeDecodeError:
        return body.decode("cp1252", errors="replace")


class _Reader(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.pieces: list[str] = []
        self._hidden = 0

    def handle_starttag(self, tag: str, attrs: object) -> None:
        self._hidden += tag in _HIDDEN
        self._part(tag)

    def handle_endtag(self, tag: str) -> None:
        self._hidden = max(0, self._hidden - (tag in _HIDDEN))
        self._part(tag)

    def handle_data(self, data: str) -> None:
        if not self._hidden:
            self.pieces.append(data)

    def _part(self, tag: str) -> None:
        self.pieces.append("\n" if _BLOCK.fullmatch(tag) else " " if tag in ("td", "th") else "")
