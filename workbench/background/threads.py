"""Runs in threads, which stop between two steps when asked to."""

import threading
import time
from collections.abc import Callable

from workbench.runs.events import Event
from workbench.runs.runner import RunCallbacks

_STOP_SECONDS = 5


class _RunThread:
    def __init__(self, work: Callable[[RunCallbacks], None], draining: threading.Event) -> None:
        self.stop = threading.Event()
        self._draining = draining
        self._unsafe_steps: set[str] = set()
        """The running steps that a person would have to retry or skip if interrupted."""
        callbacks = RunCallbacks(self._on_event, stop=self.stop)
        self.thread = threading.Thread(target=work, args=(callbacks,), daemon=True)

    def stop_if_safe(self) -> None:
        if self._draining.is_set() and not self._unsafe_steps:
            self.stop.set()

    def _on_event(self, event: Event) -> None:
        if event.step and event.step.state == "started":
            self._unsafe_steps.add(event.step.path)
        elif event.step:
            self._unsafe_steps.discard(event.step.path)
        self.stop_if_safe()


class RunThreads:
    def __init__(self) -> None:
        self._threads: dict[str, _RunThread] = {}
        self._draining = threading.Event()
        self._lock = threading.Lock()

    def start(self, key: str, work: Callable[[RunCallbacks], None]) -> bool:
        """Starts a thread, unless one with this key is running or all are being drained."""
        with self._lock:
            self._threads = {k: each for k, each in self._threads.items() if each.thread.is_alive()}
            if key in self._threads or self._draining.is_set():
                return False
            each = _RunThread(work, self._draining)
            each.thread.start()
            self._threads[key] = each
            return True

    def busy(self) -> set[str]:
        with self._lock:
            return {key for key, each in self._threads.items() if each.thread.is_alive()}

    def drain(self) -> None:
        """Starts no more threads, and stops each run once its current step ends."""
        with self._lock:
            self._draining.set()
        for each in self._threads.values():
            each.stop_if_safe()

    def stop(self, grace: float) -> None:
        """Drains, and waits for the threads. A step is interrupted after `grace` seconds."""
        self.drain()
        try:
            self._join(grace)
        finally:
            for each in self._threads.values():
                each.stop.set()
            self._join(_STOP_SECONDS)

    def _join(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        for each in self._threads.values():
            each.thread.join(max(0, deadline - time.monotonic()))
