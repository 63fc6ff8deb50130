"""Reads HTML: the encoding that it declares, and its visible text."""

import codecs
import warnings

from bs4 import BeautifulSoup, UnusualUsageWarning
from bs4.dammit import EncodingDetector
from markdownify import MarkdownConverter

_HIDDEN = ("script", "style", "template", "svg")
# markdownify would run the text of these together.
_OTHER_BLOCKS = ("title", "header", "main", "footer", "aside", "nav", "address", "option", "hr")
_INLINE = ("a", "b", "strong", "i", "em", "del", "s", "code", "kbd", "samp", "img", "video")

# Beautiful Soup warns about XHTML, and about text that looks like a URL.
warnings.filterwarnings("ignore", category=UnusualUsageWarning)


def declared_encoding(data: bytes, charset: str | None = None) -> str | None:
    """The codec named by `charset`, from an HTTP header, or else by the markup itself."""
    in_markup = EncodingDetector.find_declared_encoding(data, is_html=data.lstrip()[:1] == b"<")
    try:
        name = codecs.lookup(charset or in_markup or "").name
        "a".encode(name)
    except (LookupError, ValueError):
        return None
    # On the web, these labels mean Windows-1252.
    return "cp1252" if name in ("iso8859-1", "ascii") else name


def strip_tags(html: str) -> str:
    return BeautifulSoup(html, "lxml").get_text().strip()


def to_markdown(html: str, *, drop: tuple[str, ...] = ()) -> tuple[str, str]:
    """The page's title, and all its visible text with headings, lists and tables as Markdown."""
    page = BeautifulSoup(html, "lxml")
    for tag in page.find_all([*_HIDDEN, *drop]):
        tag.extract()
    title = page.title.extract().get_text().strip() if page.title else ""
    for tag in page.find_all(_OTHER_BLOCKS):
        tag.name = "div"
    converter = MarkdownConverter(
        strip=list(_INLINE),
        heading_style="atx",
        table_infer_header=True,
        escape_asterisks=False,
        escape_underscores=False,
    )
    try:
        return title, converter.convert_soup(page).strip()
    except RecursionError:
        # Hundreds of tags that are never closed.
        return title, page.get_text("\n").strip()
