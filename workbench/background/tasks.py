"""Starts tasks, and sees to it that a process which ends leaves none behind unannounced."""

import sys
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, replace

from workbench.background.roster import Roster
from workbench.background.toolset import Clone, Toolset
from workbench.background.worker import Worker
from workbench.errors import WorkbenchError
from workbench.runs.records import Run, RunRequest
from workbench.wiring import Parts
from workbench.workspace.display import pluralize

_POLL_SECONDS = 0.1


class Tasks:
    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        self._own: set[str] = set()
        self._worker: Worker | None = None
        self._for_all = False
        self._lock = threading.Lock()
        parts.runner.before_closing(self._finish)

    def start(self, request: RunRequest, task_id: str, parent: str | None = None) -> None:
        """Starting the same id again does nothing."""
        toolset = asdict(self._parts.service(Clone).toolset())
        request = replace(request, background=True, toolset=toolset)
        self._parts.runner.create(request, task_id, parent)
        self.adopt(task_id)

    def adopt(self, *tasks: str) -> None:
        """Makes this process answer for the tasks: it works on them if no worker does."""
        with self._lock:
            if tasks and not self._for_all:
                self._own.update(tasks)
                self._worker = self._worker or Worker(self._parts, self._own)

    def work_for_all(self) -> Worker:
        """Makes this process a worker on the shared queue, before it starts any task."""
        with self._lock:
            assert self._worker is None
            self._for_all, self._worker = True, Worker(self._parts)
            return self._worker

    @property
    def trouble(self) -> str | None:
        """Why this process cannot work on tasks just now."""
        return self._worker.trouble if self._worker else None

    def carrying_on(self, run: Run, started: Sequence[str]) -> None:
        """A person's `resume` may go ahead on other tools, unlike a worker, but is told."""
        self.adopt(*started)
        if not run.request.toolset:
            return
        self._parts.service(Roster.of).clear(run.id)
        clone, wanted = self._parts.service(Clone), Toolset(**run.request.toolset)
        if reason := clone.mismatch(wanted):
            self._parts.notify(f"Task {run.id} runs on other tools than it began with: {reason}")
        elif newer := clone.newer(wanted):
            self._parts.notify(f"Task {run.id} runs on the newer tools of commit {newer[:10]}.")

    def _finish(self) -> None:
        if not (worker := self._worker):
            return
        interrupted = isinstance(sys.exception(), KeyboardInterrupt)
        worker.names_parked = self._for_all
        try:
            # Ctrl+C ends the wait alone: the command's own result stands.
            with suppress(KeyboardInterrupt):
                if not interrupted and not self._for_all:
                    self._wait_for(worker)
        finally:
            with suppress(KeyboardInterrupt):
                worker.stop()
        if self._own:
            self._announce(worker)

    def _wait_for(self, worker: Worker) -> None:
        with suppress(WorkbenchError):
            if count := len(worker.outstanding()):
                self._parts.notify(
                    f"Finishing {pluralize(count, 'background task')}. "
                    f"Ctrl+C leaves {'them' if count > 1 else 'it'} queued."
                )
            while worker.outstanding() and not worker.trouble:
                time.sleep(_POLL_SECONDS)

    def _announce(self, worker: Worker) -> None:
        parts = self._parts
        try:
            left = [
                parts.runner.seen(t) for t in parts.journal.unfinished_tasks() if t.id in self._own
            ]
            staffed = parts.service(Roster.of).is_staffed()
            queued = [task.id for task in left if not task.waiting]
        except WorkbenchError:
            left, staffed, queued = [], False, sorted(self._own)
        if worker.trouble and queued:
            parts.notify(worker.trouble)
        if queued and staffed:
            parts.notify(f"Left to the workers: {', '.join(queued)}. Follow with: workbench tasks")
        elif queued:
            parts.notify(
                f"Still queued: {', '.join(queued)}. Carry on with: workbench worker --until-idle"
            )
        for task in left:
            if task.waiting:
                parts.notify(task.advice)
