"""One name in an open folder: reading it without blocking, and replacing it in one step."""

import fcntl
import os
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from workbench.errors import ToolError

DRAFT = ".workbench-draft"
"""One name will do, as writers take turns; and the next one clears what a kill left."""
_PATIENCE = 60


class TooLargeError(ToolError):
    def __init__(self, path: str, limit: int) -> None:
        super().__init__(
            f"'{path}' is over the size limit of {limit:,} bytes (max_file_size_bytes). "
            "Work on it in smaller files."
        )


def shown(name: str) -> str:
    """A name from the disk may not be UTF-8, and a result must be."""
    return os.fsencode(name).decode(errors="backslashreplace")


@dataclass(frozen=True)
class Place:
    folder: int
    name: str
    path: str
    """As the caller spelled it."""

    def status(self) -> os.stat_result:
        return os.stat(self.name, dir_fd=self.folder, follow_symlinks=False)

    def read(self, limit: int) -> bytes:
        # Looked at first, as merely opening a pipe or a device has effects.
        self._require_file(self.status())
        descriptor = self._open(self.name, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)
        try:
            self._require_file(status := os.fstat(descriptor))
            with os.fdopen(descriptor, "rb", closefd=False) as file:
                if status.st_size <= limit and len(data := file.read(limit + 1)) <= limit:
                    return data
        finally:
            os.close(descriptor)
        raise TooLargeError(self.path, limit)

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Excludes other writers in this folder, be they threads or processes."""
        deadline = time.monotonic() + _PATIENCE
        # Polled, because a sandboxed tool can take this lock too and never let go.
        while not self._try_lock():
            if time.monotonic() > deadline:
                raise ToolError(f"Another program has locked the folder of '{self.path}'.")
            time.sleep(0.002)
        try:
            yield
        finally:
            fcntl.flock(self.folder, fcntl.LOCK_UN)

    def replace(self, data: bytes) -> None:
        """Call it within a `turn`. The file keeps its mode and, where allowed, its owner."""
        old = self._replaceable()
        self._drop_draft()
        draft = self._open(DRAFT, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600 if old else 0o666)
        try:
            with os.fdopen(draft, "wb") as file:
                file.write(data)
                file.flush()
                if old:
                    with suppress(OSError):
                        os.fchown(file.fileno(), old.st_uid, old.st_gid)
                    os.fchmod(file.fileno(), old.st_mode & 0o777)
                os.fsync(file.fileno())
            os.rename(DRAFT, self.name, src_dir_fd=self.folder, dst_dir_fd=self.folder)
        except BaseException:
            self._drop_draft()
            raise

    def _replaceable(self) -> os.stat_result | None:
        if self.name.lower() == DRAFT:
            raise ToolError(f"The name {DRAFT} is reserved. Choose another.")
        try:
            old = self.status()
        except FileNotFoundError:
            return None
        self._require_file(old)
        # A rename would not ask.
        if not old.st_mode & 0o222:
            raise ToolError(f"'{self.path}' is read-only. Write to another path.")
        return old

    def _open(self, name: str, flags: int, mode: int = 0) -> int:
        return os.open(name, flags | os.O_NOFOLLOW, mode, dir_fd=self.folder)

    def _drop_draft(self) -> None:
        with suppress(FileNotFoundError):
            os.unlink(DRAFT, dir_fd=self.folder)

    def _try_lock(self) -> bool:
        try:
            fcntl.flock(self.folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True

    def _require_file(self, status: os.stat_result) -> None:
        if stat.S_ISDIR(status.st_mode):
            raise ToolError(f"'{self.path}' is a folder. Name a file.")
        if not stat.S_ISREG(status.st_mode):
            raise ToolError(f"'{self.path}' is not a regular file. Name one that is.")
