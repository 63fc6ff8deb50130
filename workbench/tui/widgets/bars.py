"""The one-line widgets: clickable tabs, and the status line."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

from textual import events
from textual.content import Content
from textual.message import Message
from textual.widget import Widget

from workbench.display import one_line
from workbench.tui.state import AppState
from workbench.tui.text.styles import ACCENT, BAD, FAINT, concat, join


class TabBar(Widget):
    ALLOW_SELECT = False

    @dataclass
    class Chosen(Message):
        index: int

    _labels: Sequence[Content] = ()
    _active = 0

    def show(self, labels: Sequence[Content], active: int) -> None:
        self._labels, self._active = [concat(" ", label, " ") for label in labels], active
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


_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"


class StatusBar(Widget):
    """Shows a polling error, else the running jobs, else a fixed hint."""

    def __init__(self, app_state: AppState, hint: Content) -> None:
        super().__init__()
        self._app_state, self._jobs, self._hint = app_state, app_state.jobs, hint
        self.display = bool(hint)

    def on_mount(self) -> None:
        self.set_interval(0.1, self.follow)

    def follow(self) -> None:
        self.display = bool(self._jobs.running or self._app_state.problem or self._hint)
        if self.display:
            self.refresh()

    def render(self) -> Content:
        if problem := self._app_state.problem:
            return concat((f"Out of date: {one_line(problem, 300)}", BAD))
        jobs = [
            concat(one_line(job.label), (f"  {one_line(job.progress)}", FAINT))
            for job in self._jobs.running.values()
        ]
        frame = _SPINNER[int(time.monotonic() * 10) % len(_SPINNER)]
        return concat((f"{frame} ", ACCENT), join(jobs)) if jobs else self._hint
