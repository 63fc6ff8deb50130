"""A worker's end of the DBOS queue, and the registry of the workers that are alive."""

import json
import os
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass

from workbench.errors import WorkbenchError
from workbench.workspace.database import Database, Migration

SHARED = "tasks"

_FIRST: Migration = (
    "CREATE TABLE workers (id TEXT PRIMARY KEY)",
    "CREATE TABLE hindrances (task TEXT PRIMARY KEY, reason TEXT NOT NULL)",
)
MIGRATIONS = (_FIRST,)


@dataclass(frozen=True)
class QueueConfig:
    worker: str
    queue: str
    """SHARED, or the worker's id for a queue of its own."""
    concurrency: int
    state: str
    url: str | None


class TaskQueue:
    """Starts a DBOS process, and calls `take` with each task that it dequeues."""

    def __init__(self, config: QueueConfig, take: Callable[["TaskQueue", str], None]) -> None:
        self.ready = threading.Event()
        self._failure: str | None = None
        self._writing = threading.Lock()
        # The DBOS variables of a program that embeds us would override the child's settings.
        variables = {name: value for name, value in os.environ.items() if name[:4] != "DBOS"}
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "workbench.background.dbos_process"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env={**variables, "PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
            text=True,
            errors="replace",
            start_new_session=True,
        )
        self._send(asdict(config))
        self._listener = threading.Thread(target=self._listen, args=(take,), daemon=True)
        self._listener.start()

    def enqueue(self, tasks: Sequence[str]) -> None:
        """Queues each task that is neither queued nor held by a live worker."""
        if self._failure:
            raise WorkbenchError(f"The task queue cannot be used: {self._failure}")
        # A process that is still starting reads nothing, and its pipe would fill.
        if tasks and self.ready.is_set():
            self._send({"due": tasks})

    def done(self, task: str) -> None:
        self._send({"done": task})

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        self._listener.join()
        for pipe in (self._process.stdin, self._process.stdout):
            with self._writing, suppress(OSError):
                assert pipe
                pipe.close()

    def _send(self, message: object) -> None:
        assert self._process.stdin
        with self._writing, suppress(OSError, ValueError):  # `enqueue` reports a dead process.
            self._process.stdin.write(json.dumps(message) + "\n")
            self._process.stdin.flush()

    def _listen(self, take: Callable[["TaskQueue", str], None]) -> None:
        assert self._process.stdout
        failure = "its process ended."
        for line in self._process.stdout:
            if line.startswith('{"task":'):
                take(self, json.loads(line)["task"])
            elif line.startswith('{"ready":'):
                self.ready.set()
            else:
                failure = line.strip() or failure
        self._failure = failure


class WorkerRegistry:
    def __init__(self, database: Database) -> None:
        self._database = database

    @contextmanager
    def register(self, worker: str, *, shared: bool) -> Iterator[Database]:
        """Marks the worker as alive for as long as the yielded connection works."""
        with self._database.lease(f"Worker {worker}") as held:
            if shared:
                held.execute("INSERT INTO workers VALUES (?)", worker)
            yield held

    def is_alive(self, worker: str) -> bool:
        return self._database.is_leased(f"Worker {worker}")

    def has_shared_worker(self) -> bool:
        """Whether any live worker reads the shared queue."""
        for (worker,) in self._database.execute("SELECT id FROM workers"):
            if self.is_alive(worker):
                return True
            self._database.execute("DELETE FROM workers WHERE id = ?", worker)
        return False

    def skip_reasons(self) -> dict[str, str]:
        return dict(self._database.execute("SELECT task, reason FROM hindrances"))

    def set_skip_reason(self, task: str, reason: str) -> None:
        self._database.execute(
            "INSERT INTO hindrances VALUES (?, ?)"
            " ON CONFLICT (task) DO UPDATE SET reason = excluded.reason",
            *(task, reason),
        )

    def clear_skip_reason(self, task: str) -> None:
        self._database.execute("DELETE FROM hindrances WHERE task = ?", task)
