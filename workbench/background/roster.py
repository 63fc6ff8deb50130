"""Which workers are alive, and why any of them has passed a task over."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from workbench.wiring import Parts
from workbench.workspace.database import Database, Migration

_FIRST: Migration = (
    "CREATE TABLE workers (id TEXT PRIMARY KEY)",
    "CREATE TABLE hindrances (task TEXT PRIMARY KEY, reason TEXT NOT NULL)",
)


class Roster:
    def __init__(self, state: Path, url: str | None) -> None:
        self._database = Database.open(state / "workers.db", url, "workers", (_FIRST,))

    @classmethod
    def of(cls, parts: Parts) -> "Roster":
        return cls(parts.workspace.state_folder(), parts.database_url)

    @contextmanager
    def present(self, worker: str, *, for_all: bool) -> Iterator[Database]:
        """Shows the worker as alive, for as long as the connection that this yields works."""
        with self._database.lease(f"Worker {worker}") as held:
            if for_all:
                held.execute("INSERT INTO workers VALUES (?)", worker)
            yield held

    def is_alive(self, worker: str) -> bool:
        return self._database.is_leased(f"Worker {worker}")

    def is_staffed(self) -> bool:
        """Whether a worker that takes anyone's tasks is up."""
        for (worker,) in self._database.execute("SELECT id FROM workers"):
            if self.is_alive(worker):
                return True
            self._database.execute("DELETE FROM workers WHERE id = ?", worker)
        return False

    def hindrances(self) -> dict[str, str]:
        return dict(self._database.execute("SELECT task, reason FROM hindrances"))

    def hinder(self, task: str, reason: str) -> None:
        self._database.execute(
            "INSERT INTO hindrances VALUES (?, ?)"
            " ON CONFLICT (task) DO UPDATE SET reason = excluded.reason",
            *(task, reason),
        )

    def clear(self, task: str) -> None:
        self._database.execute("DELETE FROM hindrances WHERE task = ?", task)

    def close(self) -> None:
        self._database.close()
