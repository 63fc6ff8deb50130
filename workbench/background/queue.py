"""A worker's end of the DBOS queue."""

import json
import os
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass

from workbench.errors import WorkbenchError

SHARED = "tasks"


@dataclass(frozen=True)
class Terms:
    worker: str
    queue: str
    """SHARED, or the worker's id for a queue of its own."""
    concurrency: int
    state: str
    url: str | None


class Queue:
    """Starts a clerk, and calls `take` with each task that it hands over."""

    def __init__(self, terms: Terms, take: Callable[["Queue", str], None]) -> None:
        self.ready = threading.Event()
        self._failure: str | None = None
        self._writing = threading.Lock()
        # The DBOS variables of a program that embeds us would outrank the clerk's settings.
        variables = {name: value for name, value in os.environ.items() if name[:4] != "DBOS"}
        self._clerk = subprocess.Popen(
            [sys.executable, "-P", "-m", "workbench.background.clerk"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env={**variables, "PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
            text=True,
            errors="replace",
            start_new_session=True,
        )
        self._send(asdict(terms))
        self._listener = threading.Thread(target=self._listen, args=(take,), daemon=True)
        self._listener.start()

    def offer(self, tasks: Sequence[str]) -> None:
        """Queues those of the tasks that are not queued, or in a live worker's hands."""
        if self._failure:
            raise WorkbenchError(f"The task queue cannot be used: {self._failure}")
        # A clerk that is still starting reads nothing, and its pipe would fill.
        if tasks and self.ready.is_set():
            self._send({"due": tasks})

    def done(self, task: str) -> None:
        self._send({"done": task})

    def close(self) -> None:
        self._clerk.kill()
        self._clerk.wait()
        self._listener.join()
        for pipe in (self._clerk.stdin, self._clerk.stdout):
            with self._writing, suppress(OSError):
                assert pipe
                pipe.close()

    def _send(self, message: object) -> None:
        assert self._clerk.stdin
        with self._writing, suppress(OSError, ValueError):  # `offer` reports a clerk's end.
            self._clerk.stdin.write(json.dumps(message) + "\n")
            self._clerk.stdin.flush()

    def _listen(self, take: Callable[["Queue", str], None]) -> None:
        assert self._clerk.stdout
        failure = "its process ended."
        for line in self._clerk.stdout:
            if line.startswith('{"task":'):
                take(self, json.loads(line)["task"])
            elif line.startswith('{"ready":'):
                self.ready.set()
            else:
                failure = line.strip() or failure
        self._failure = failure
