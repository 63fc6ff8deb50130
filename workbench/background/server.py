"""The long-lived processes: a worker, and a server, which also has cron, resuming and chat."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from typing import Protocol

from workbench.background.cron import Cron
from workbench.background.tasks import Tasks
from workbench.background.worker import RunThreads, Worker, describe_outcome
from workbench.errors import LeaseTakenError, WorkbenchError
from workbench.runs.journal import RunStore
from workbench.runs.runner import RunCallbacks, Runner
from workbench.workspace.paths import Workspace
from workbench.workspace.settings.sections import WorkerSettings

_TICK_SECONDS = 0.25
_MAX_PARKED = 10_000


class Channel(Protocol):
    """A chat front end that lives as long as the server, such as the Telegram bot."""

    def connect(self) -> AbstractContextManager[None]: ...

    def tick(self, start: Callable[[str, Callable[[RunCallbacks], None]], object]) -> None:
        """Called repeatedly. `start(key, work)` runs work in a thread, one at a time per key."""


class BackgroundServer:
    def __init__(
        self,
        workspace: Workspace,
        settings: WorkerSettings,
        runner: Runner,
        journal: RunStore,
        tasks: Tasks,
        notify: Callable[[str], None],
    ) -> None:
        self._workspace, self._settings, self._notify = workspace, settings, notify
        self._runner, self._journal, self._tasks = runner, journal, tasks
        self._resumed = RunThreads()
        self._unresumable: set[str] = set()

    def work(self, stop: threading.Event, *, until_idle: bool = False) -> None:
        """Runs tasks until `stop` is set or, with `until_idle`, until none is due."""
        with self._worker(stop) as worker:
            self._notify(f"Working on tasks, {self._settings.concurrency} at a time.")
            while not stop.wait(_TICK_SECONDS):
                if until_idle and not worker.outstanding_tasks():
                    return
                if until_idle and worker.error:
                    raise WorkbenchError(worker.error)
            self._shut_down([worker.threads])

    def serve(self, stop: threading.Event, cron: Cron, channels: Sequence[Channel]) -> None:
        """Returns once `stop` is set."""
        jobs = [lambda: cron.fire(time.time()), self._resume_reviewed_runs]
        with self._worker(stop) as worker, ExitStack() as stack:
            pools = [worker.threads, self._resumed]
            for channel in channels:
                stack.enter_context(channel.connect())
                pools.append(threads := RunThreads())
                jobs.append(partial(channel.tick, threads.start))
            for job, due in cron.upcoming.items():
                self._notify(f"The cron job '{job.name}' is next due at {due}.")
            self._notify(f"Serving {self._workspace.root}. Ctrl+C stops it.")
            try:
                self._repeat(jobs, stop)
            finally:
                self._shut_down(pools)

    @contextmanager
    def _worker(self, stop: threading.Event) -> Iterator[Worker]:
        worker = self._tasks.start_shared_worker()
        while not worker.ready.wait(_TICK_SECONDS) and not stop.is_set():
            if worker.error:
                raise WorkbenchError(worker.error)
        try:
            yield worker
        finally:
            worker.stop()

    def _resume_reviewed_runs(self) -> None:
        for run in reversed(self._journal.runs("waiting", _MAX_PARKED)):
            # A task goes through the queue, and another clone's run has its files over there.
            elsewhere = run.request.background or run.clone != self._runner.clone
            if elsewhere or run.id in self._unresumable:
                continue
            has_room = len(self._resumed.busy()) < self._settings.concurrency
            if has_room and self._runner.is_ready(run):
                self._resumed.start(run.id, partial(self._resume, run.id))

    def _resume(self, run_id: str, callbacks: RunCallbacks) -> None:
        try:
            run = self._runner.resume(run_id, callbacks=callbacks)
            if run.status != "running":
                self._notify(describe_outcome(run))
        except LeaseTakenError:
            pass
        except WorkbenchError as error:
            self._unresumable.add(run_id)
            self._notify(f"Run {run_id} cannot be carried on here: {error}")

    def _repeat(self, jobs: Sequence[Callable[[], None]], stop: threading.Event) -> None:
        """A job that fails, as when the database restarts, is reported once and tried again."""
        errors: dict[int, str] = {}
        while not stop.wait(_TICK_SECONDS):
            for index, job in enumerate(jobs):
                try:
                    job()
                    errors.pop(index, None)
                except (WorkbenchError, OSError) as error:
                    if str(error) not in errors.values():
                        self._notify(f"{error} Trying again.")
                    errors[index] = str(error)

    def _shut_down(self, pools: Sequence[RunThreads]) -> None:
        grace = self._settings.grace_seconds
        deadline = time.monotonic() + grace
        for threads in pools:
            threads.drain()
        if any(threads.busy() for threads in pools):
            self._notify(f"Stopping. The steps under way have {grace:g} s to finish.")
        with ExitStack() as stack:
            # After a second Ctrl+C the remaining pools get no grace period.
            for threads in pools:
                stack.callback(threads.stop, 0)
            for threads in pools:
                threads.stop(deadline - time.monotonic())
