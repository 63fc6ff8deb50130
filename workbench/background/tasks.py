"""Starts tasks, and reports those that are unfinished at exit."""

import sys
import threading
import time
from collections.abc import Callable, Container, Sequence
from contextlib import suppress
from dataclasses import asdict, replace

from workbench.background.queue import WorkerRegistry
from workbench.background.toolset import GitClone, Toolset
from workbench.background.worker import Worker
from workbench.display import pluralize
from workbench.errors import WorkbenchError
from workbench.runs.records import Run, RunRequest
from workbench.runs.runner import Runner

_POLL_SECONDS = 0.1


class Tasks:
    def __init__(
        self,
        runner: Runner,
        registry: WorkerRegistry,
        clone: GitClone,
        start_worker: Callable[[Container[str] | None], Worker],
        notify: Callable[[str], None],
    ) -> None:
        self._runner, self._registry, self._clone = runner, registry, clone
        self._start_worker, self._notify = start_worker, notify
        self._own: set[str] = set()
        self._worker: Worker | None = None
        self._shared = False
        self._lock = threading.Lock()
        runner.before_closing(self._finish)

    def start(self, request: RunRequest, task_id: str, parent: str | None = None) -> None:
        """Starting the same id again does nothing."""
        toolset = asdict(self._clone.toolset())
        request = replace(request, background=True, toolset=toolset)
        self._runner.create(request, task_id, parent)
        self.take_ownership(task_id)

    def take_ownership(self, *tasks: str) -> None:
        """Makes this process responsible for the tasks: it runs them if no worker does."""
        with self._lock:
            if tasks and not self._shared:
                self._own.update(tasks)
                self._worker = self._worker or self._start_worker(self._own)

    def start_shared_worker(self) -> Worker:
        """Makes this process a worker on the shared queue, before it starts any task."""
        with self._lock:
            assert self._worker is None
            self._shared, self._worker = True, self._start_worker(None)
            return self._worker

    @property
    def error(self) -> str | None:
        """Why this process cannot work on tasks at the moment."""
        return self._worker.error if self._worker else None

    def prepare_resume(self, run: Run, started: Sequence[str]) -> None:
        """Takes on the tasks that the run started, and warns if its tools have changed."""
        self.take_ownership(*started)
        if not run.request.toolset:
            return
        self._registry.clear_skip_reason(run.id)
        clone, wanted = self._clone, Toolset(**run.request.toolset)
        if reason := clone.mismatch(wanted):
            self._notify(f"Task {run.id} runs on other tools than it began with: {reason}")
        elif newer := clone.newer(wanted):
            self._notify(f"Task {run.id} runs on the newer tools of commit {newer[:10]}.")

    def _finish(self) -> None:
        if not (worker := self._worker):
            return
        interrupted = isinstance(sys.exception(), KeyboardInterrupt)
        worker.reports_parked = self._shared
        try:
            # Ctrl+C ends only the wait: the command's own result stands.
            with suppress(KeyboardInterrupt):
                if not interrupted and not self._shared:
                    self._wait_for(worker)
        finally:
            with suppress(KeyboardInterrupt):
                worker.stop()
        if self._own:
            self._report_unfinished(worker)

    def _wait_for(self, worker: Worker) -> None:
        with suppress(WorkbenchError):
            if count := len(worker.outstanding_tasks()):
                self._notify(
                    f"Finishing {pluralize(count, 'background task')}. "
                    f"Ctrl+C leaves {'them' if count > 1 else 'it'} queued."
                )
            while worker.outstanding_tasks() and not worker.error:
                time.sleep(_POLL_SECONDS)

    def _report_unfinished(self, worker: Worker) -> None:
        try:
            left = [task for task in self._runner.unfinished_tasks() if task.id in self._own]
            has_workers = self._registry.has_shared_worker()
            queued = [task.id for task in left if not task.waiting]
        except WorkbenchError:
            left, has_workers, queued = [], False, sorted(self._own)
        if worker.error and queued:
            self._notify(worker.error)
        if queued and has_workers:
            self._notify(f"Left to the workers: {', '.join(queued)}. Follow with: workbench tasks")
        elif queued:
            self._notify(
                f"Still queued: {', '.join(queued)}. Carry on with: workbench worker --until-idle"
            )
        for task in left:
            if task.waiting:
                self._notify(task.advice)
