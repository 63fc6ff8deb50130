"""Slow work, kept off the UI's thread.

Textual's thread workers are joined when the app ends, so a slow model would keep a person from
quitting. These workers wait on daemon threads instead.
"""

import asyncio
import os
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from dataclasses import dataclass, field
from typing import Any, TypeVar

from workbench.errors import WorkbenchError

T = TypeVar("T")
OnProgress = Callable[[str], None]
_GRACE_SECONDS = 1.0


class JobAbandoned(BaseException):
    """The UI has closed. Raised from a progress callback, so that no partial report is stored."""


def start_thread(work: Callable[[], T], future: "Future[T]") -> "asyncio.Future[T]":
    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)
        except BaseException:
            future.set_exception(WorkbenchError("It was stopped."))

    future.set_running_or_notify_cancel()
    threading.Thread(target=run, name="review", daemon=True).start()
    return asyncio.wrap_future(future)


async def in_thread(work: Callable[[], T]) -> T:
    return await start_thread(work, Future())


def describe_error(error: Exception) -> str:
    """The error as a person should read it. One failure never ends the UI."""
    if isinstance(error, WorkbenchError | OSError):
        return str(error)
    if os.environ.get("WORKBENCH_DEBUG"):
        raise error
    return f"Unexpected {type(error).__name__}: {error}. This is a bug in Workbench."


@dataclass
class Job:
    label: str
    commits: bool
    progress: str = ""
    future: "Future[Any]" = field(default_factory=Future)


class Jobs:
    def __init__(self) -> None:
        self.running: dict[str, Job] = {}
        """By subject: a tool or a run has one job at a time."""
        self.closed = threading.Event()

    @property
    def committing(self) -> bool:
        return any(job.commits for job in self.running.values())

    def start(
        self, subject: str, label: str, work: Callable[[OnProgress], T], *, commits: bool
    ) -> "asyncio.Future[T]":
        job = self.running[subject] = Job(label, commits)

        def progress(text: str) -> None:
            if self.closed.is_set():
                raise JobAbandoned
            job.progress = text

        return start_thread(lambda: work(progress), job.future)

    def finish_commits(self) -> None:
        """A decision that was confirmed is never abandoned."""
        wait([job.future for job in self.running.values() if job.commits])

    def close(self) -> None:
        """Tells the jobs to stop, and gives them a moment to do so."""
        self.closed.set()
        wait([job.future for job in self.running.values()], _GRACE_SECONDS)
