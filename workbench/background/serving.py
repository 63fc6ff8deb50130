"""The long-lived processes: a worker, and a server, which is a worker and more."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager

from workbench.api import Workbench
from workbench.background.cron import Cron
from workbench.background.parked import ParkedRuns
from workbench.background.shifts import Shifts
from workbench.background.tasks import Tasks
from workbench.background.worker import Worker
from workbench.chat.telegram.chats import open_chats
from workbench.errors import WorkbenchError
from workbench.wiring import Parts

_TICK_SECONDS = 0.25


def work(workbench: Workbench, stop: threading.Event, *, until_idle: bool = False) -> None:
    """Works the queue until `stop` is set or, with `until_idle`, until no task is due."""
    parts = workbench.parts
    with _working(parts, stop) as worker:
        parts.notify(f"Working on tasks, {parts.settings.worker.concurrency} at a time.")
        while not stop.wait(_TICK_SECONDS):
            if until_idle and not worker.outstanding():
                return
            if until_idle and worker.trouble:
                raise WorkbenchError(worker.trouble)
        _leave([worker.shifts], parts)


def serve(workbench: Workbench, stop: threading.Event) -> None:
    """Returns once `stop` is set. Whatever is wrong with the settings is raised before any work."""
    parts = workbench.parts
    cron, parked = Cron(parts, workbench.defaults, time.time()), ParkedRuns(parts)
    chats = open_chats(parts, workbench.defaults)
    duties = [lambda: cron.fire(time.time()), parked.carry_on]
    crews = [parked.shifts]
    with _working(parts, stop) as worker, ExitStack() as stack:
        if chats:
            stack.enter_context(chats.connected())
            duties.append(chats.attend)
            crews.append(chats.shifts)
        for job, due in cron.upcoming.items():
            parts.notify(f"The cron job '{job.name}' is next due at {due}.")
        parts.notify(f"Serving {parts.workspace.root}. Ctrl+C stops it.")
        try:
            _repeat(duties, stop, parts.notify)
        finally:
            _leave([worker.shifts, *crews], parts)


@contextmanager
def _working(parts: Parts, stop: threading.Event) -> Iterator[Worker]:
    parts.journal.unfinished_tasks()
    parts.sandbox.preload()
    worker = parts.service(Tasks).work_for_all()
    while not worker.ready.wait(_TICK_SECONDS) and not stop.is_set():
        if worker.trouble:
            raise WorkbenchError(worker.trouble)
    try:
        yield worker
    finally:
        worker.stop()


def _leave(crews: Sequence[Shifts], parts: Parts) -> None:
    grace = parts.settings.worker.grace_seconds
    deadline = time.monotonic() + grace
    for crew in crews:
        crew.wind_down()
    if any(crew.busy() for crew in crews):
        parts.notify(f"Stopping. The steps under way have {grace:g} s to finish.")
    with ExitStack() as stack:
        # For a second Ctrl+C, which leaves no time at all.
        for crew in crews:
            stack.callback(crew.end, 0)
        for crew in crews:
            crew.end(deadline - time.monotonic())


def _repeat(
    duties: Sequence[Callable[[], None]], stop: threading.Event, notify: Callable[[str], None]
) -> None:
    """A duty that fails, as when the database restarts, is reported once and tried again."""
    troubles: dict[int, str] = {}
    while not stop.wait(_TICK_SECONDS):
        for index, duty in enumerate(duties):
            try:
                duty()
                troubles.pop(index, None)
            except (WorkbenchError, OSError) as error:
                if str(error) not in troubles.values():
                    notify(f"{error} Trying again.")
                troubles[index] = str(error)
