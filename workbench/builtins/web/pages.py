"""Turns a response into text for a model to read."""

import re
import warnings
from collections.abc import Callable
from dataclasses import replace

import httpx

from workbench.builtins.web.html import declared_encoding, to_markdown
from workbench.errors import ToolError, missing_extra
from workbench.workspace.loading.text import Decoded, FileError, decode_bytes

_BINARY = re.compile(r"(image|audio|video|font)/(?!svg)|application/(pdf|zip|gzip)")


def page_text(
    body: bytes, response: httpx.Response, url: str, note: Callable[[str], None]
) -> Decoded:
    """The main text of an HTML page; any other text as it is."""
    kind = response.headers.get("content-type", "").partition(";")[0].strip().lower()
    not_text = ToolError(f"{url} is not text but {kind or 'binary data'}, so it cannot be read.")
    if _BINARY.match(kind):
        raise not_text
    try:
        encoding = declared_encoding(body, response.charset_encoding)
        page = decode_bytes(body, url, encoding, errors="replace")
    except FileError:
        raise not_text from None
    # UTF-7 can spell half a surrogate pair, which no result may hold.
    text = page.text.encode(errors="replace").decode()
    if "html" in kind or (not kind and re.match(r"(?i)\s*<(!doctype )?html", text)):
        text = _main_text(text, url, note) or "\n\n".join(to_markdown(text)).strip()
        if not text:
            raise ToolError(f"{url} has no text. It may need JavaScript, which is not run.")
    return replace(page, text=text)


def _main_text(html: str, url: str, note: Callable[[str], None]) -> str | None:
    # Importing trafilatura warns of a proxy library that only its own downloader would use.
    warnings.filterwarnings("ignore", "SOCKS support in urllib3")
    try:
        import trafilatura
    except ImportError:
        note(missing_extra("Separating a page's main text from its menus", "web"))
        return None
    return trafilatura.extract(html, url=url, output_format="markdown", include_links=True)
