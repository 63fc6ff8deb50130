"""The frame that every dialog has: a title, a body, and buttons that name their keys."""

import asyncio
from collections.abc import Iterable
from typing import ClassVar, TypeVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical
from textual.screen import ModalScreen
from textual.widget import Widget
from textual.widgets import Button

from workbench.tui.text.ink import joined, plain

T = TypeVar("T")


class Dialog(ModalScreen[T | None]):
    """Its result is None when it is cancelled."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "cancel", show=False)]

    def __init__(self, title: str) -> None:
        super().__init__()
        self._heading = title
        self._ended = False
        self.opened = asyncio.Event()
        """Set once the dialog can take keys."""

    def body(self) -> Iterable[Widget]:
        raise NotImplementedError

    def buttons(self) -> Iterable[tuple[str, str, str]]:
        """Each one's key, label and action."""
        return [("esc", "Close", "cancel")]

    def compose(self) -> ComposeResult:
        with Vertical(classes="dialog") as frame:
            frame.border_title = plain(self._heading)
            yield from self.body()
            with Horizontal(classes="buttons"):
                for key, label, action in self.buttons():
                    text = joined((key, "bold"), f" {label}")
                    button = Button(text, id=action, compact=True, action=f"screen.{action}")
                    button.can_focus = False
                    yield button

    def on_mount(self) -> None:
        self.set_focus(next(iter(self.query("Input, OptionList, Page")), None))
        self.opened.set()

    def end(self, result: T | None) -> None:
        """A key that is pressed twice ends the dialog once."""
        if not self._ended and self.is_active:
            self._ended = True
            self.dismiss(result)

    def action_cancel(self) -> None:
        self.end(None)
