"""What the panes share: the workbench, its latest state, and the way to start slow work."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from textual.app import App
from textual.message import Message
from textual.notifications import SeverityLevel

from workbench.api import Workbench
from workbench.display import literal
from workbench.results import WorkspaceState
from workbench.tui.jobs import Jobs, OnProgress, describe_error, in_thread

T = TypeVar("T")
POLL_SECONDS = 0.5
_PAUSE_FACTOR = 10
"""Polling a large queue takes at most a tenth of the time."""
_MAX_PAUSE_SECONDS = 3.0


@dataclass
class ShowItem(Message):
    """Asks for a pane to be shown, with its cursor on an item."""

    pane: str
    key: str


class AppState:
    def __init__(self, app: App[None], workbench: Workbench) -> None:
        self.app, self.workbench = app, workbench
        self.jobs = Jobs()
        self.workspace, self.loaded = WorkspaceState(), False
        self.listeners: list[Callable[[WorkspaceState], None]] = []
        self._reading = asyncio.Lock()
        self.problem = ""
        """Why the last poll failed, or empty if it worked."""
        self._offered: tuple[object, ...] = ()

    def notify(self, text: str, severity: SeverityLevel = "information") -> None:
        """Any thread may call this."""
        seconds = 4 if severity == "information" else 10
        self.app.notify(literal(text[:1000]), severity=severity, timeout=seconds, markup=False)

    def update_footer(self, offered: tuple[object, ...]) -> None:
        """Rebuilding the footer is slow, so it is done only when its keys change."""
        if offered != self._offered:
            self._offered = offered
            self.app.refresh_bindings()

    def is_free(self, subject: str) -> bool:
        if job := self.jobs.running.get(subject):
            self.notify(f"{job.label} is still under way.", "warning")
        return job is None

    def start(
        self,
        subject: str,
        label: str,
        work: Callable[[OnProgress], T],
        then: Callable[[T], object],
        *,
        commits: bool = False,
    ) -> None:
        """Runs `work` in a thread. `then` gets its result once the lists show its effect."""
        if self.is_free(subject):
            result = self.jobs.start(subject, label, work, commits=commits)
            self.app.run_worker(self._finish(subject, result, then))

    def commit(self, tool: str, doing: str, did: str, decide: Callable[[], str]) -> None:
        """Runs a decision, and announces its commit."""

        def announce(commit: str) -> None:
            self.notify(f"{did} {tool} in commit {commit[:7]}.")

        self.start(tool, f"{doing} {tool}", lambda _: decide(), announce, commits=True)

    async def poll(self) -> None:
        clock = asyncio.get_running_loop().time
        while True:
            began = clock()
            await self.reload()
            pause = min(max(POLL_SECONDS, (clock() - began) * _PAUSE_FACTOR), _MAX_PAUSE_SECONDS)
            await asyncio.sleep(pause)

    async def reload(self) -> None:
        async with self._reading:
            try:
                self.workspace = await in_thread(self.workbench.dashboard.state)
            except Exception as error:
                if (problem := describe_error(error)) != self.problem:
                    self.notify(problem, "error")
                self.problem = problem
                return
            self.problem, self.loaded = "", True
            for listener in self.listeners:
                listener(self.workspace)

    async def _finish(
        self, subject: str, result: "asyncio.Future[T]", then: Callable[[T], object]
    ) -> None:
        report: Callable[[], object]
        try:
            report = partial(then, await result)
        except Exception as error:
            report = partial(self.notify, describe_error(error), "error")
        del self.jobs.running[subject]
        await self.reload()
        report()
