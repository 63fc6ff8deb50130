"""Takes tasks from the queue and works on them.

The journal says what is due, and the queue only decides who does it. So a task is never lost
between the two, and one that parks simply leaves the queue until it is due again.
"""

import secrets
import threading
import time
from collections.abc import Container
from contextlib import ExitStack, closing, suppress

from planner.references import as_text
from workbench.background.queue import SHARED, Queue, Terms
from workbench.background.roster import Roster
from workbench.background.shifts import Shifts
from workbench.background.toolset import Clone, Toolset
from workbench.errors import LeaseTakenError, WorkbenchError
from workbench.runs.records import Run
from workbench.runs.runner import RunCallbacks
from workbench.wiring import Parts
from workbench.workspace.display import one_line

SWEEP_SECONDS = 0.25
_RETRY_SECONDS = 2
_MOST_QUEUED = 500


class Worker:
    def __init__(self, parts: Parts, only: Container[str] | None = None) -> None:
        """With `only`, it works on those tasks alone, and only if no other worker will."""
        self._parts, self._only = parts, only
        self._roster, self._clone = parts.service(Roster.of), parts.service(Clone)
        self.shifts = Shifts()
        self._stopping = threading.Event()
        self._kept: set[str] = set()
        """Those of `only` that it has taken on."""
        self._passed: dict[str, tuple[float, str]] = {}
        """For each task that it could not take: when to try again, and why."""
        self.ready = threading.Event()
        self.names_parked = True
        """Off once the process is ending, and about to name them all."""
        self.trouble: str | None = None
        """Why it cannot work just now. It keeps trying."""
        self._thread = threading.Thread(target=self._keep_working, daemon=True)
        self._thread.start()

    def outstanding(self) -> set[str]:
        """The tasks that it has in hand or means to take, or to see taken."""
        due = {task.id for task in self._due() if not self._passed.get(task.id, (0, ""))[1]}
        return due | {key.partition(" ")[0] for key in self.shifts.busy()}

    def stop(self) -> None:
        try:
            self.shifts.end(self._parts.settings.worker.grace_seconds)
        finally:
            self._stopping.set()
            self._thread.join(_RETRY_SECONDS)

    def _keep_working(self) -> None:
        while not self._stopping.is_set():
            try:
                self._work()
            except Exception as error:
                if str(error) != self.trouble and self._only is None and self.ready.is_set():
                    self._parts.notify(f"{error} Trying again.")
                self.trouble = str(error)
                self._stopping.wait(_RETRY_SECONDS)

    def _work(self) -> None:
        for_all = self._only is None
        while not for_all and not self._due():
            if self._stopping.wait(SWEEP_SECONDS):
                return
        parts, worker = self._parts, secrets.token_hex(8)
        state, concurrency = str(parts.workspace.state), parts.settings.worker.concurrency
        terms = Terms(worker, SHARED if for_all else worker, concurrency, state, parts.database_url)
        with ExitStack() as stack:
            presence = stack.enter_context(self._roster.present(worker, for_all=for_all))
            queue = stack.enter_context(closing(Queue(terms, self._take)))
            while not self._stopping.wait(SWEEP_SECONDS):
                presence.execute("SELECT 1")
                now = time.monotonic()
                due = (task.id for task in self._due())
                wanted = [task for task in due if self._passed.get(task, (0,))[0] < now]
                queue.offer(wanted[:_MOST_QUEUED])
                if queue.ready.is_set():
                    self.trouble = None
                    self.ready.set()

    def _due(self) -> list[Run]:
        tasks = self._parts.journal.unfinished_tasks()
        if self._only is None:
            return list(filter(self._is_due, tasks))
        due = [task for task in tasks if task.id in self._only and self._is_due(task)]
        if new := {task.id for task in due} - self._kept:
            staffed = self._roster.is_staffed()
            self._kept.update(new & self._roster.hindrances().keys() if staffed else new)
        return [task for task in due if task.id in self._kept]

    def _is_due(self, task: Run) -> bool:
        if task.finished:
            return False
        return task.status == "running" or task.cancelled or self._parts.runner.is_ready(task)

    def _take(self, queue: Queue, task: str) -> None:
        def work(callbacks: RunCallbacks) -> None:
            try:
                self._carry_on(task, callbacks)
            except LeaseTakenError:
                self._passed[task] = (time.monotonic() + _RETRY_SECONDS, "")
            except Exception as error:
                self._pass_over(task, str(error))
            finally:
                queue.done(task)

        # The lease, not the key, keeps two hand-overs of one task apart.
        self.shifts.begin(f"{task} {secrets.token_hex(4)}", work)

    def _carry_on(self, task_id: str, callbacks: RunCallbacks) -> None:
        parts = self._parts
        task = parts.journal.get(task_id, steps=False)
        if not self._is_due(task):
            return
        if task.request.toolset and not task.cancelled:
            wanted = Toolset(**task.request.toolset)
            if reason := self._clone.mismatch(wanted, update=True):
                raise WorkbenchError(f"{reason} To run it here anyway: workbench resume {task_id}")
        task = parts.runner.resume(task_id, callbacks=callbacks)
        self._passed.pop(task_id, None)
        if task.finished or (task.waiting and self.names_parked):
            parts.notify(news_of(task))

    def _pass_over(self, task: str, reason: str) -> None:
        told = self._passed.get(task, (0, ""))[1]
        self._passed[task] = (time.monotonic() + _RETRY_SECONDS, reason)
        if reason != told:
            self._parts.notify(f"Task {task} is left to other workers: {reason}")
        where = self._parts.runner.clone
        with suppress(WorkbenchError):  # The database may be the very reason.
            self._roster.hinder(task, f"Passed over{where and ' by '}{where}: {reason}")


def news_of(task: Run) -> str:
    """What became of a run that has ended or parked."""
    name = f"{'Task' if task.request.background else 'Run'} {task.id}"
    if task.status == "done":
        return f"{name} is completed: {one_line(as_text(task.answer), 300)}"
    if task.finished:
        return f"{name} is cancelled." if task.cancelled else f"{name} failed: {task.error}"
    return task.advice
