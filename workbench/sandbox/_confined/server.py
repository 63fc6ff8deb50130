"""The fork server: a clean Python, started once, that forks a supervisor for each request."""

import gc
import importlib
import os
import signal
import socket
import sys
import traceback

from . import kernel, supervisor


def serve(control_fd: int, *pytest_path: str) -> None:
    """Forks until the main process goes. Given the folders that hold pytest, it preloads that."""
    if pytest_path:
        sys.path.extend(pytest_path)
        importlib.import_module(".pytest_runner", __package__).preload()
        del sys.path[-len(pytest_path) :]
    kernel.numbers()
    gc.freeze()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    control = socket.socket(fileno=control_fd)
    while descriptors := socket.recv_fds(control, 1, 4)[1]:
        if not os.fork():
            control.close()
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            try:
                for descriptor in descriptors:
                    os.set_inheritable(descriptor, False)
                supervisor.supervise(*descriptors)
            except Exception:
                traceback.print_exc()
            finally:
                os._exit(0)
        for descriptor in descriptors:
            os.close(descriptor)
        control.sendall(b".")
