"""The line above the footer: a lasting problem, the work under way, or a standing hint."""

import time

from textual.content import Content
from textual.widget import Widget

from workbench.tui.desk import Desk
from workbench.tui.text.ink import ACCENT, BAD, FAINT, joined, listed
from workbench.workspace.display import one_line

_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"


class Status(Widget):
    def __init__(self, desk: Desk, hint: Content) -> None:
        super().__init__()
        self._desk, self._jobs, self._hint = desk, desk.jobs, hint
        self.display = bool(hint)

    def on_mount(self) -> None:
        self.set_interval(0.1, self.follow)

    def follow(self) -> None:
        self.display = bool(self._jobs.running or self._desk.problem or self._hint)
        if self.display:
            self.refresh()

    def render(self) -> Content:
        if problem := self._desk.problem:
            return joined((f"Out of date: {one_line(problem, 300)}", BAD))
        jobs = [
            joined(one_line(job.label), (f"  {one_line(job.progress)}", FAINT))
            for job in self._jobs.running.values()
        ]
        frame = _SPINNER[int(time.monotonic() * 10) % len(_SPINNER)]
        return joined((f"{frame} ", ACCENT), listed(jobs)) if jobs else self._hint
