"""Which workers are alive, and why any of them skipped a task."""

from collections.abc import Iterator
from contextlib import contextmanager

from workbench.workspace.database import Database, Migration

_FIRST: Migration = (
    "CREATE TABLE workers (id TEXT PRIMARY KEY)",
    "CREATE TABLE hindrances (task TEXT PRIMARY KEY, reason TEXT NOT NULL)",
)
MIGRATIONS = (_FIRST,)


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
