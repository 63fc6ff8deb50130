"""A list in columns whose cursor stays on its item while the list changes."""

from collections.abc import Sequence
from typing import ClassVar

from rich.cells import cell_len
from textual import events
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.geometry import Region, Size, Spacing
from textual.message import Message
from textual.strip import Strip

from workbench.tui.text.ink import FAINT, plain
from workbench.tui.widgets.painted import Painted

Cells = Sequence[tuple[str, str]]
"""Each column's text and style."""
_WIDEST = 24
_LEAST_FLEXIBLE = 16


class Rows(Painted, inherit_bindings=False):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("down,j", "move(1)", show=False),
        Binding("up,k", "move(-1)", show=False),
        Binding("ctrl+d", "move(10)", show=False),
        Binding("ctrl+u", "move(-10)", show=False),
        Binding("home", "move(-1000000)", show=False),
        Binding("end", "move(1000000)", show=False),
    ]

    class Moved(Message):
        pass

    class Opened(Message):
        pass

    def __init__(self, headers: Sequence[str], flexible: int) -> None:
        """The `flexible` column gets the room that the others leave."""
        super().__init__()
        self._headers, self._flexible = headers, flexible
        self._keys: list[str] = []
        self._cells: list[Cells] = []
        self._needs = [len(header) for header in headers]
        self.index = 0

    @property
    def key(self) -> str | None:
        return self._keys[self.index] if self._keys else None

    def show(self, rows: dict[str, Cells]) -> None:
        was = self.key
        self._keys, self._cells = list(rows), list(rows.values())
        self._needs = [
            min(_WIDEST, max([len(header), *(cell_len(row[column][0]) for row in self._cells)]))
            for column, header in enumerate(self._headers)
        ]
        self.virtual_size = Size(0, len(rows) + 1)
        index = self._keys.index(was) if was is not None and was in rows else self.index
        self._go(index, reveal=index != self.index or was not in rows)

    def select(self, key: str) -> None:
        if key in self._keys:
            self._go(self._keys.index(key))

    def action_move(self, by: int) -> None:
        self._go(self.index + by)

    def on_click(self, event: events.Click) -> None:
        place = event.get_content_offset(self)
        if place and place.y and (index := place.y - 1 + self.scroll_offset.y) < len(self._keys):
            self._go(index)
            if event.chain == 2:
                self.post_message(self.Opened())

    def on_resize(self) -> None:
        self._go(self.index)

    def on_focus(self) -> None:
        self.refresh()

    def on_blur(self) -> None:
        self.refresh()

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        return len(self._keys) + 1

    def render_line(self, y: int) -> Strip:
        index = y - 1 + self.scroll_offset.y
        if y == 0:
            return self.paint(self._row([(header, FAINT) for header in self._headers], " "))
        if index >= len(self._cells):
            return self.paint(Content())
        if index != self.index:
            return self.paint(self._row(self._cells[index], " "))
        shade = "bold on $primary 30%" if self.has_focus else "on $foreground 10%"
        return self.paint(self._row(self._cells[index], "▌"), shade)

    def _row(self, cells: Cells, cursor: str) -> Content:
        room = self.scrollable_content_region.width + 1
        widths = list(self._needs)
        widths[self._flexible] = _LEAST_FLEXIBLE
        while len(widths) > self._flexible + 1 and sum(widths) + 2 * len(widths) > room:
            widths.pop()
        widths[self._flexible] += room - 1 - sum(widths) - 2 * len(widths)
        fitted = (
            plain(" ".join(text[:400].split()), style).truncate(width, ellipsis=True, pad=True)
            for (text, style), width in zip(cells, widths, strict=False)
        )
        return plain(cursor, "$text-primary") + Content("  ").join(fitted)

    def _go(self, index: int, *, reveal: bool = True) -> None:
        self.index = max(0, min(index, len(self._keys) - 1))
        if reveal:
            row, header = Region(0, self.index + 1, 1, 1), Spacing(1, 0, 0, 0)
            self.scroll_to_region(row, spacing=header, animate=False, immediate=True, force=True)
        self.refresh()
        self.post_message(self.Moved())
