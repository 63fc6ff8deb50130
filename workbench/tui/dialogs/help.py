"""Every key, and what the states mean."""

from collections.abc import Iterable, Mapping, Sequence
from typing import ClassVar

from textual.binding import Binding, BindingType
from textual.widget import Widget

from workbench.tui.dialogs.dialog import Dialog
from workbench.tui.text.ink import KEY, marked, plain
from workbench.tui.text.lines import BLANK, Line, heading
from workbench.tui.widgets.page import Page

_MOVING = {
    "↑ ↓  j k": "Move through the list, or scroll the page that has the focus",
    "← →  h l": "Turn to the other views of a proposal or tool",
    "space PgUp": "Scroll the page down and up",
    "enter esc": "Give the page all the room, and go back",
    "tab": "Move the focus between the list and the page",
    "/": "Filter the list by name, state, origin or description",
    "1 2 3 4": "Queue, Tools, History, Runs",
    "n": "Type a new goal and watch it run",
    "ctrl+p  :": "Find a command, a proposal or a tool",
    "T": "Switch between light and dark",
    "q": "Quit. A run in progress can be resumed later",
}
_STATES = {
    "passed": "Every gate passed",
    "warning": "It can be promoted, but read the warnings first",
    "failed": "A gate failed. Fix it, or waive it with a reason",
    "waiting": "Its packages, or running unconfined, need your approval",
    "stale": "The live tool changed after the gates ran",
    "ungated": "The gates have not seen this content",
    "unreviewed": "It is live, but no person has accepted this version",
}


class Help(Dialog[None]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("question_mark,q", "cancel", show=False)]

    def __init__(self, areas: Mapping[str, Sequence[Binding]]) -> None:
        """The first area is the one on screen."""
        super().__init__("Help")
        own = [(title, {it.tooltip: it.key for it in each}) for title, each in areas.items()]
        everywhere = {does: key for key, does in _MOVING.items()}
        self._sections = [own[0], ("Everywhere", everywhere), *own[1:]]

    def body(self) -> Iterable[Widget]:
        lines = []
        for title, hints in self._sections:
            rows = (Line(plain(does), plain(key.ljust(13), KEY)) for does, key in hints.items())
            lines += [heading(title), *rows, BLANK]
        lines.append(heading("States"))
        for state, means in _STATES.items():
            text, style = marked(state)
            lines.append(Line(plain(means), plain(text.ljust(13), style)))
        return [Page(lines)]
