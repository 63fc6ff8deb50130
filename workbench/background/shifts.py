"""Works on runs in threads, and leaves each of them between two steps when told to stop."""

import threading
import time
from collections.abc import Callable

from workbench.runs.events import Event
from workbench.runs.runner import RunCallbacks

_LEAVING_SECONDS = 5


class _Shift:
    def __init__(self, work: Callable[[RunCallbacks], None], leaving: threading.Event) -> None:
        self.stop = threading.Event()
        self._leaving = leaving
        self._under_way: set[str] = set()
        """The steps that would wait for a person if they were cut short."""
        callbacks = RunCallbacks(self._follow, stop=self.stop)
        self.thread = threading.Thread(target=work, args=(callbacks,), daemon=True)

    def leave_if_harmless(self) -> None:
        if self._leaving.is_set() and not self._under_way:
            self.stop.set()

    def _follow(self, event: Event) -> None:
        if event.step and event.step.state == "started":
            self._under_way.add(event.step.path)
        elif event.step:
            self._under_way.discard(event.step.path)
        self.leave_if_harmless()


class Shifts:
    def __init__(self) -> None:
        self._shifts: dict[str, _Shift] = {}
        self._leaving = threading.Event()
        self._lock = threading.Lock()

    def begin(self, key: str, work: Callable[[RunCallbacks], None]) -> bool:
        """Starts the work, unless that of the same key is still going or it is time to stop."""
        with self._lock:
            self._shifts = {k: each for k, each in self._shifts.items() if each.thread.is_alive()}
            if key in self._shifts or self._leaving.is_set():
                return False
            shift = _Shift(work, self._leaving)
            shift.thread.start()
            self._shifts[key] = shift
            return True

    def busy(self) -> set[str]:
        with self._lock:
            return {key for key, shift in self._shifts.items() if shift.thread.is_alive()}

    def wind_down(self) -> None:
        """Starts nothing more, and has each run left as soon as its step is over."""
        with self._lock:
            self._leaving.set()
        for shift in self._shifts.values():
            shift.leave_if_harmless()

    def end(self, grace: float) -> None:
        """Returns once every run is left. A step that outlasts `grace` seconds is cut short."""
        self.wind_down()
        try:
            self._join(grace)
        finally:
            for shift in self._shifts.values():
                shift.stop.set()
            self._join(_LEAVING_SECONDS)

    def _join(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        for shift in self._shifts.values():
            shift.thread.join(max(0, deadline - time.monotonic()))
