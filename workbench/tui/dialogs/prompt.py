"""Asks for one line of text."""

from collections.abc import Callable, Iterable

from textual.widget import Widget
from textual.widgets import Input, Static

from workbench.tui.dialogs.dialog import Dialog
from workbench.tui.text.ink import plain


class Prompt(Dialog[str]):
    def __init__(self, title: str, verb: str, question: str, given: Callable[[str], object]):
        super().__init__(title)
        self._verb, self._question, self._given = verb, question, given
        self._input = Input()

    def body(self) -> Iterable[Widget]:
        return [Static(plain(self._question), classes="question"), self._input]

    def buttons(self) -> Iterable[tuple[str, str, str]]:
        return [("enter", self._verb, "confirm"), ("esc", "Cancel", "cancel")]

    def on_input_submitted(self) -> None:
        self.action_confirm()

    def action_confirm(self) -> None:
        if not (text := self._input.value.strip()):
            self._input.placeholder = "This cannot be empty."
        elif self.is_active:
            self.end(text)
            self._given(text)
