"""Shows the lines of one page, folded to the widget's width."""

from collections.abc import Sequence
from typing import ClassVar

from textual.binding import Binding, BindingType
from textual.content import Content
from textual.geometry import Size
from textual.strip import Strip

from workbench.tui.jobs import in_thread
from workbench.tui.text.lines import Line, Row, fold
from workbench.tui.widgets.painted import Painted

_QUICK_TO_FOLD = 30_000


class Page(Painted, inherit_bindings=False):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("down,j", "scroll_down", show=False),
        Binding("up,k", "scroll_up", show=False),
        Binding("pagedown,space", "page_down", show=False),
        Binding("pageup", "page_up", show=False),
        Binding("home", "scroll_home", show=False),
        Binding("end", "scroll_end", show=False),
    ]

    def __init__(self, lines: Sequence[Line] = ()) -> None:
        super().__init__()
        self.lines = lines
        self._rows: list[Row] = []
        self._width = 0

    async def show(self, lines: Sequence[Line], *, keep_place: bool = False) -> None:
        """With `keep_place`, a reader who has scrolled to the end stays at the end."""
        at_end = keep_place and 0 < self.max_scroll_y <= self.scroll_y
        self.lines = lines
        await self._fold()
        if not keep_place:
            self.scroll_home(animate=False, immediate=True)
        elif at_end:
            self.scroll_end(animate=False)

    async def on_resize(self) -> None:
        if self.scrollable_content_region.width != self._width:
            await self._fold()

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        return len(self._rows)

    def render_line(self, y: int) -> Strip:
        index = y + self.scroll_offset.y
        return self.paint(*self._rows[index]) if index < len(self._rows) else self.paint(Content())

    async def _fold(self) -> None:
        lines, width = self.lines, self.scrollable_content_region.width
        self._width = width
        if sum(len(line.text) + 20 for line in lines) < _QUICK_TO_FOLD:
            rows = fold(lines, width or 80)
        else:
            rows = await in_thread(lambda: fold(lines, width or 80))
        if lines is self.lines and width == self._width:
            self._rows = rows
            self.virtual_size = Size(0, len(rows))
            self.refresh()
