"""One row of tabs that can be clicked."""

from collections.abc import Sequence
from dataclasses import dataclass

from textual import events
from textual.content import Content
from textual.message import Message
from textual.widget import Widget

from workbench.tui.text.ink import FAINT, joined


class Tabs(Widget):
    ALLOW_SELECT = False

    @dataclass
    class Chosen(Message):
        index: int

    _labels: Sequence[Content] = ()
    _active = 0

    def show(self, labels: Sequence[Content], active: int) -> None:
        self._labels, self._active = [joined(" ", label, " ") for label in labels], active
        self.refresh()

    def render(self) -> Content:
        return Content(" ").join(
            label.stylize_before("bold on $primary 30%" if index == self._active else FAINT)
            for index, label in enumerate(self._labels)
        )

    def on_click(self, event: events.Click) -> None:
        end = self.gutter.left
        for index, label in enumerate(self._labels):
            end += label.cell_length + 1
            if event.x < end:
                self.post_message(self.Chosen(index))
                return
