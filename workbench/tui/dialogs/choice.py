"""Asks which of a few things to do."""

from collections.abc import Callable, Iterable, Mapping

from textual.widget import Widget
from textual.widgets import OptionList, Static

from workbench.tui.dialogs.dialog import Dialog
from workbench.tui.text.ink import plain


class Choice(Dialog[bool]):
    def __init__(self, title: str, question: str, options: Mapping[str, Callable[[], object]]):
        super().__init__(title)
        self._question, self._options = question, options
        self._list = OptionList(*map(plain, options), compact=True)

    def body(self) -> Iterable[Widget]:
        return [Static(plain(self._question), classes="question"), self._list]

    def buttons(self) -> Iterable[tuple[str, str, str]]:
        return [("enter", "Choose", "confirm"), ("esc", "Cancel", "cancel")]

    def action_confirm(self) -> None:
        self._list.action_select()

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        if self.is_active:
            self.end(True)
            self.app.call_later(list(self._options.values())[event.option_index])
