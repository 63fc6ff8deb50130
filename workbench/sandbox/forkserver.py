"""Starts the fork server when it is first needed, and asks it for processes."""

import os
import socket
import subprocess
import sys
import threading
from collections.abc import Sequence
from pathlib import Path

from workbench.errors import ToolError

_BOOT = (
    "import sys; sys.path.append(sys.argv[1]); from _confined.server import serve; "
    "sys.path.pop(); serve(int(sys.argv[2]), *sys.argv[3:])"
)


class ForkServer:
    """A new Python, not a fork of this one, so it holds none of our environment or memory."""

    def __init__(self, pytest_path: Sequence[str] = ()) -> None:
        self._pytest_path = pytest_path
        self._lock = threading.Lock()
        self._running: tuple[subprocess.Popen[bytes], socket.socket] | None = None

    def start(self) -> None:
        """Lets the server load in the background."""
        with self._lock:
            self._running = self._running or self._launch()

    def fork(self, descriptors: Sequence[int]) -> None:
        """Hands the descriptors to a new keeper. A server that has died is replaced."""
        with self._lock:
            for _ in range(2):
                _, control = self._running = self._running or self._launch()
                try:
                    socket.send_fds(control, [b"."], descriptors)
                    if control.recv(1):
                        return
                except OSError:
                    pass
                said = self._stop()
        raise ToolError(f"The sandbox could not start {sys.executable}: {said}")

    def close(self) -> None:
        with self._lock:
            self._stop()

    def _launch(self) -> tuple[subprocess.Popen[bytes], socket.socket]:
        control, theirs = socket.socketpair()
        for end in (control, theirs):
            end.setblocking(True)
        # Some builds of Python find their own library through this.
        loader = {name: os.environ[name] for name in ("LD_LIBRARY_PATH",) if name in os.environ}
        python = [sys.executable, "-I", "-S", "-X", "utf8", "-c", _BOOT]
        with theirs:
            server = subprocess.Popen(
                [*python, str(Path(__file__).parent), str(theirs.fileno()), *self._pytest_path],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                cwd="/",
                env={"LANG": "C.UTF-8", **loader},
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        return server, control

    def _stop(self) -> str:
        """Ends the server, and returns its last words."""
        if self._running is None:
            return ""
        (server, control), self._running = self._running, None
        control.close()
        server.kill()
        return server.communicate()[1].decode(errors="replace").strip()[-500:]
