"""The keeper: the trusted parent of one worker, which enforces its limits and outlives it.

Its lifeline is a socket to the main process. When that closes, for whatever reason, the keeper
kills the worker and all its children. It sends `forked` when the worker starts a child, `left`
when asked whether any is still there, and last of all `status` and `problem`.
"""

import contextlib
import os
import select
import shutil
import signal
import socket
import time
from pathlib import Path

from . import kernel, mediation, wire, worker
from .family import Family, OverLimit
from .job import Job

_WEIGH_EVERY = 0.2


def keep(lifeline_fd: int, channel: int, stdout: int, stderr: int) -> None:
    lifeline = socket.socket(fileno=lifeline_fd)
    # Read after the fork, so that one tool's secrets are never in the memory that others inherit.
    job = Job(*wire.receive(lifeline))
    os.dup2(stdout, 1)
    os.dup2(stderr, 2)
    Path(job.scratch).mkdir(mode=0o700)
    try:
        if kernel.is_linux():
            kernel.prctl(kernel.PR_SET_CHILD_SUBREAPER, 1)
        if job.landlock:
            kernel.drop_privileges()
        ours, theirs = socket.socketpair()
        if not (pid := os.fork()):
            lifeline.close()
            ours.close()
            os.close(stdout)
            os.close(stderr)
            worker.run(job, theirs, socket.socket(fileno=channel))
        theirs.close()
        os.close(channel)
        ending = _Keeper(job, pid, lifeline).watch(ours)
    finally:
        _remove(Path(job.scratch))
    lifeline.sendall(wire.encode(ending))


class _Keeper:
    def __init__(self, job: Job, pid: int, lifeline: socket.socket) -> None:
        self._job, self._lifeline = job, lifeline
        self._reported_children = False
        self._family = Family(pid, job, self._report_children)

    def watch(self, setup: socket.socket) -> dict[str, object]:
        problem = None
        try:
            self._serve(setup)
        except OverLimit as limit:
            problem = str(limit)
        finally:
            self._family.end()
        return {"status": self._family.status, "problem": problem}

    def _serve(self, setup: socket.socket) -> None:
        family = self._family
        woken, wake = os.pipe()
        os.set_blocking(wake, False)
        signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        poller = select.poll()
        for source in (woken, self._lifeline, setup):
            poller.register(source, select.POLLIN)
        if not family.traced:
            self._report_children()
        setup.sendall(bytes([family.traced]))
        weighed = time.monotonic()
        family.attend()
        while family.status is None:
            for source, event in poller.poll(_WEIGH_EVERY * 1000):
                if source == woken:
                    os.read(woken, 4096)
                elif source == self._lifeline.fileno():
                    if not self._lifeline.recv(1):
                        return
                    self._reported_children = not family.traced
                    news = {"left": len(family.processes()) > 1, "forked": not family.traced}
                    self._lifeline.sendall(wire.encode(news))
                elif source == setup.fileno():
                    poller.unregister(setup)
                    for listener in socket.recv_fds(setup, 1, 1)[1]:
                        poller.register(listener, select.POLLIN)
                elif event & select.POLLIN:
                    mediation.answer(source, self._job.writable, family.holds)
                else:
                    poller.unregister(source)
            family.attend()
            if time.monotonic() - weighed >= _WEIGH_EVERY:
                family.weigh()
                weighed = time.monotonic()

    def _report_children(self) -> None:
        if not self._reported_children:
            self._reported_children = True
            self._lifeline.sendall(wire.encode({"forked": True}))


def _remove(scratch: Path) -> None:
    """Removes the folder, even if the worker took away the right to."""
    with contextlib.suppress(OSError):
        scratch.chmod(0o700)
        for folder, names, _ in os.walk(scratch):
            for inner in (Path(folder, name) for name in names):
                if not inner.is_symlink():
                    inner.chmod(0o700)
    shutil.rmtree(scratch, ignore_errors=True)
