"""Tells from `stat` alone that files are as they were when they were read."""

import os
import time
from dataclasses import dataclass, field

_SECOND = 10**9
_FINE_TICK = _SECOND // 40
_COARSE_TICK = 3 * _SECOND

Stamp = tuple[str, int, int, int, int]


@dataclass(slots=True)
class Stamps:
    taken: list[Stamp] = field(default_factory=list)
    settled: bool = True
    """False if a file was so new that a further edit could leave its times as they are."""

    def take(self, path: str) -> os.stat_result:
        """Call it before reading the file or listing the folder."""
        now = time.time_ns()
        status = os.lstat(path)
        changed = status.st_ctime_ns
        # Whole seconds give away a file system that keeps nothing finer.
        if now - changed < (_FINE_TICK if changed % _SECOND else _COARSE_TICK):
            self.settled = False
        self.taken.append((path, changed, status.st_mtime_ns, status.st_size, status.st_ino))
        return status

    def unchanged(self) -> bool:
        """Proof that the content is the same only while `settled` is true."""
        try:
            for path, changed, modified, size, inode in self.taken:
                now = os.lstat(path)
                if (
                    now.st_ctime_ns != changed
                    or now.st_mtime_ns != modified
                    or now.st_size != size
                    or now.st_ino != inode
                ):
                    return False
        except OSError:
            return False
        return True
