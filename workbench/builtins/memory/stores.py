"""The two storage backends for memory: a folder and a database. Limits are in tools.py."""

import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Protocol

from workbench.builtins.files.paths import ConfinedFolder, MissingPathError
from workbench.builtins.files.text import decode_file
from workbench.builtins.memory.paths import is_name, is_reserved, memory_folder
from workbench.errors import InputError
from workbench.runs.scope import Scope
from workbench.workspace.database import Database, Migration
from workbench.workspace.loading.text import MAX_BYTES, Decoded
from workbench.workspace.paths import Workspace
from workbench.workspace.settings.capabilities import MemorySettings

FORMAT = 1
_FORMAT_FILE = ".format"

_FIRST: Migration = (
    """CREATE TABLE memory_files (
        owner TEXT NOT NULL, path TEXT NOT NULL, content TEXT NOT NULL,
        PRIMARY KEY (owner, path))""",
)
MIGRATIONS = (_FIRST,)


class MemoryStore(Protocol):
    def paths(self) -> list[str]: ...
    def read(self, path: str) -> Decoded | None: ...

    def exclusive(self) -> AbstractContextManager[None]:
        """Excludes every other writer. `write` and `delete` are called within it."""

    def write(self, path: str, content: str) -> None: ...
    def delete(self, path: str) -> None: ...


class FolderStore:
    """Plain files, which a person may edit too."""

    def __init__(self, workspace: Workspace, folder: Path) -> None:
        self._workspace, self._folder = workspace, folder
        self._root = ConfinedFolder(folder, follows_links=False)
        with suppress(FileNotFoundError, ValueError):
            if int((folder / _FORMAT_FILE).read_text()) > FORMAT:
                raise InputError(f"{folder} was written by a newer Workbench. Upgrade to read it.")

    def paths(self) -> list[str]:
        found: list[str] = []
        for parent, folders, files in os.walk(self._folder):
            inside = Path(parent).relative_to(self._folder)
            for names in (folders, files):
                names[:] = [n for n in names if is_name(n) and (inside.parts or not is_reserved(n))]
            found += [(inside / name).as_posix() for name in files]
        return found

    def read(self, path: str) -> Decoded | None:
        try:
            with self._root.open(path) as entry:
                return decode_file(entry.read(MAX_BYTES), path)
        except MissingPathError:
            return None

    @contextmanager
    def exclusive(self) -> Iterator[None]:
        self._workspace.state_folder(*self._folder.relative_to(self._workspace.state).parts)
        with self._root.open(_FORMAT_FILE) as marker, marker.lock():
            if not (self._folder / _FORMAT_FILE).exists():
                marker.replace(f"{FORMAT}\n".encode())
            yield

    def write(self, path: str, content: str) -> None:
        self._prune(path)
        with self._root.open(path, make_folders=True) as entry:
            entry.replace(content.encode())

    def delete(self, path: str) -> None:
        with self._root.open(path) as entry:
            os.unlink(entry.name, dir_fd=entry.folder)
        for parent in Path(path).parents[:-1]:
            self._prune(parent.as_posix())

    def _prune(self, path: str) -> None:
        """Removes `path` if it is an empty folder, which would block a file of that name."""
        with suppress(MissingPathError), self._root.open(path) as entry, suppress(OSError):
            os.rmdir(entry.name, dir_fd=entry.folder)


class DatabaseStore:
    def __init__(self, database: Database, owner: str) -> None:
        self._database, self._owner = database, owner

    def paths(self) -> list[str]:
        rows = self._database.execute("SELECT path FROM memory_files WHERE owner = ?", self._owner)
        return [path for (path,) in rows]

    def read(self, path: str) -> Decoded | None:
        rows = self._database.execute(
            "SELECT content FROM memory_files WHERE owner = ? AND path = ?", self._owner, path
        )
        return Decoded(rows[0][0], "utf-8") if rows else None

    def exclusive(self) -> AbstractContextManager[None]:
        return self._database.exclusive(f"memory/{self._owner}")

    def write(self, path: str, content: str) -> None:
        self._database.execute(
            "INSERT INTO memory_files VALUES (?, ?, ?)"
            " ON CONFLICT (owner, path) DO UPDATE SET content = excluded.content",
            *(self._owner, path, content),
        )

    def delete(self, path: str) -> None:
        self._database.execute(
            "DELETE FROM memory_files WHERE owner = ? AND path = ?", self._owner, path
        )


class MemoryStores:
    """Gives each user and topic its store."""

    def __init__(
        self,
        workspace: Workspace,
        settings: MemorySettings,
        database: Callable[[], Database],
        *,
        shared: bool,
    ) -> None:
        """`shared` says that the workspace has a database server."""
        self.workspace, self.settings, self._database = workspace, settings, database
        self._backend = settings.backend or ("database" if shared else "filesystem")

    def open(self, scope: Scope) -> MemoryStore:
        if self._backend == "database":
            return DatabaseStore(self._database(), scope.owner)
        return FolderStore(self.workspace, memory_folder(self.workspace, scope.user, scope.topic))
