"""The lock under which a workspace's live and staged tools change."""

import fcntl
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

from workbench.errors import WorkbenchError
from workbench.workspace.paths import Workspace

HOLDER_VARIABLE = "WORKBENCH_DECIDING"
"""Tells a git hook's own `workbench` that waiting for the lock would never end."""
_WAIT_SECONDS = 600


class LedgerLock:
    """Excludes threads and processes alike. The kernel frees it when its holder dies."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._thread = threading.local()

    @property
    def file(self) -> BinaryIO | None:
        """The locked file, in the thread that holds it. A child that inherits it holds it too."""
        return getattr(self._thread, "file", None)

    @contextmanager
    def attempt(self) -> Iterator[bool]:
        """Hold the lock if nobody does, this thread included."""
        with (self._workspace.state_folder("ledger") / "lock").open("a+b") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                taken = False
            else:
                taken, self._thread.file = True, file
            try:
                yield taken
            finally:
                if taken:
                    self._thread.file = None
                    fcntl.flock(file, fcntl.LOCK_UN)

    @contextmanager
    def hold(self) -> Iterator[None]:
        deadline = time.monotonic() + _WAIT_SECONDS
        while time.monotonic() < deadline:
            with self.attempt() as taken:
                if taken:
                    yield
                    return
            if os.environ.get(HOLDER_VARIABLE) == str(self._workspace.root):
                raise WorkbenchError(
                    "A git hook cannot stage or decide on tools during a decision."
                )
            time.sleep(0.01)
        raise WorkbenchError(
            f"Another decision in {self._workspace.root} has not ended in {_WAIT_SECONDS // 60} "
            "minutes. It may be waiting for a git hook or a passphrase. Finish it and try again."
        )
