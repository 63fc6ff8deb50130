"""A worker and its descendants, which share one set of limits and are killed together.

The supervisor ptraces the worker, so the kernel stops each new process or thread until it has been
counted, and kills them all if the supervisor dies. RLIMIT_NPROC counts all of a user's processes
and does not apply to root. Where ptrace is refused, the supervisor scans /proc instead.
"""

import contextlib
import ctypes
import os
import signal
from collections.abc import Callable
from pathlib import Path

from . import kernel
from .wire import WorkerJob

_CONTINUE, _EVENT_MESSAGE, _SEIZE, _LISTEN = 7, 0x4201, 0x4206, 0x4208
_FOLLOW_CHILDREN, _KILL_ON_EXIT = 0b1110, 1 << 20
_NEW_TASK_EVENTS, _STOP_EVENT = (1, 2, 3), 128
_THREADS_TOO = 0x40000000 if kernel.is_linux() else 0


class LimitExceeded(Exception):
    """The job has to end. The text follows the tool's name in a message."""


class ProcessTree:
    def __init__(self, worker: int, job: WorkerJob, on_child: Callable[[], None]) -> None:
        self.status: int | None = None
        """The worker's exit status, once it has ended."""
        self._worker, self._job, self._on_child = worker, job, on_child
        self._processes = {worker}
        self._threads: set[int] = set()
        self._zombies: set[int] = set()
        self.traced = _seize(worker)

    def processes(self) -> set[int]:
        return self._processes if self.traced else _descendants()

    def contains(self, target: int) -> bool:
        """Whether the target of a signal, a task or minus a process group, is in the tree."""
        return target == 0 or abs(target) in self._threads or abs(target) in self.processes()

    def handle_events(self) -> None:
        """Deals with every task that has stopped or ended."""
        with contextlib.suppress(ChildProcessError):
            while (event := os.waitpid(-1, os.WNOHANG | _THREADS_TOO))[0]:
                task, status = event
                if os.WIFSTOPPED(status):
                    with contextlib.suppress(ProcessLookupError):
                        self._resume(task, status)
                else:
                    self._unregister(task, status)

    def check_limits(self) -> None:
        """Checks the counts, and the total memory, which no per-process limit covers."""
        processes = self.processes()
        self._count(len(processes), len(self._threads))
        limit = self._job.memory_mb * 1024
        # Resident size is quick to read but counts shared pages again in every process.
        resident = {pid: _fields(pid, "status").get("VmRSS", 0) for pid in processes}
        shares = (_fields(pid, "smaps_rollup").get("Pss", size) for pid, size in resident.items())
        if sum(resident.values()) > limit and sum(shares) > limit:
            raise LimitExceeded(f"used more than {self._job.memory_mb} MB (sandbox.memory_mb)")

    def end(self) -> None:
        """Kills them all, and waits until they have exited."""
        if self.status is None or not self.traced:
            _kill(-self._worker)
        with contextlib.suppress(ChildProcessError):
            while True:
                for pid in self.processes():
                    _kill(pid)
                task, status = os.waitpid(-1, _THREADS_TOO)
                if os.WIFSTOPPED(status):
                    _kill(task)
                else:
                    self._unregister(task, status)

    def _resume(self, task: int, status: int) -> None:
        event, number = status >> 16, os.WSTOPSIG(status)
        self._register(task)
        if event in _NEW_TASK_EVENTS:
            child = ctypes.c_ulong()
            kernel.libc("ptrace", _EVENT_MESSAGE, task, 0, ctypes.byref(child))
            self._register(child.value)
        if event == _STOP_EVENT and number != signal.SIGTRAP:
            kernel.libc("ptrace", _LISTEN, task, 0, 0)
        else:
            kernel.libc("ptrace", _CONTINUE, task, 0, 0 if event else number)

    def _register(self, task: int) -> None:
        if task in self._processes or task in self._threads:
            return
        fields = _fields(task, "status")
        if fields.get("TracerPid") != os.getpid():
            return  # It exited before its parent's event arrived.
        if fields["Tgid"] == task:
            self._processes.add(task)
            self._on_child()
        else:
            self._threads.add(task)
        # A child that nobody waits for still holds a process id.
        self._zombies = {pid for pid in self._zombies if Path(f"/proc/{pid}").exists()}
        self._count(len(self._processes) + len(self._zombies), len(self._threads))

    def _count(self, processes: int, threads: int) -> None:
        if processes > self._job.processes:
            raise LimitExceeded(
                f"had more than {self._job.processes} processes (sandbox.processes)"
            )
        if threads > self._job.threads:
            raise LimitExceeded(f"had more than {self._job.threads} threads (sandbox.threads)")

    def _unregister(self, task: int, status: int) -> None:
        if task in self._processes:
            self._zombies.add(task)
        self._processes.discard(task)
        self._threads.discard(task)
        if task == self._worker:
            self.status = os.waitstatus_to_exitcode(status)


def _seize(worker: int) -> bool:
    if not kernel.is_linux():
        return False
    try:
        kernel.libc("ptrace", _SEIZE, worker, 0, _FOLLOW_CHILDREN | _KILL_ON_EXIT)
    except OSError:
        return False
    return True


def _kill(target: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.kill(target, signal.SIGKILL)


def _fields(task: int, file: str) -> dict[str, int]:
    """The numbers in one of a task's /proc files. Empty if it has gone."""
    try:
        lines = Path(f"/proc/{task}/{file}").read_bytes().split(b"\n")
    except OSError:
        return {}
    rows = (line.split() for line in lines)
    return {row[0][:-1].decode(): int(row[1]) for row in rows if len(row) > 1 and row[1].isdigit()}


def _descendants() -> set[int]:
    children: dict[int, list[int]] = {}
    for entry in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError, IndexError):
            parent = int((entry / "stat").read_bytes().rpartition(b")")[2].split()[1])
            children.setdefault(parent, []).append(int(entry.name))
    found = children.pop(os.getpid(), [])
    for pid in found:
        found.extend(children.pop(pid, []))
    return set(found)
