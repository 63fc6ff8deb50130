"""A scrolling widget that paints only the rows in sight, however many there are."""

from rich.segment import Segment
from textual.content import Content
from textual.scroll_view import ScrollView
from textual.strip import Strip
from textual.style import Style


class Painted(ScrollView, can_focus=True):
    def paint(self, row: Content, shade: str = "") -> Strip:
        parse = self.app.stylesheet.parse_style
        base = self.visual_style + (parse(shade) if shade else Style.null())
        width = self.scrollable_content_region.width
        pieces = row.truncate(width, pad=True).render(base, "", lambda style: parse(style))
        return Strip([Segment(text, style.rich_style) for text, style in pieces], width)
