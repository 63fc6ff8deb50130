"""The line above the footer: the work that is under way, or else a standing hint."""

import time

from textual.content import Content
from textual.widget import Widget

from workbench.literal import one_line
from workbench.tui.jobs import Jobs
from workbench.tui.text.ink import ACCENT, FAINT, joined, listed

_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"


class Status(Widget):
    def __init__(self, jobs: Jobs, hint: Content) -> None:
        super().__init__()
        self._jobs, self._hint = jobs, hint
        self.display = bool(hint)

    def on_mount(self) -> None:
        self.set_interval(0.1, self.follow)

    def follow(self) -> None:
        if self.display or self._jobs.running:
            self.display = bool(self._jobs.running or self._hint)
            self.refresh()

    def render(self) -> Content:
        jobs = [
            joined(one_line(job.label), (f"  {one_line(job.progress)}", FAINT))
            for job in self._jobs.running.values()
        ]
        frame = _SPINNER[int(time.monotonic() * 10) % len(_SPINNER)]
        return joined((f"{frame} ", ACCENT), listed(jobs)) if jobs else self._hint
