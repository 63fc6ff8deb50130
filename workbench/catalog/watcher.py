"""Watches the tools folder and the ledger. An event is only a hint to look at the disk."""

import contextlib
import logging
import os
import threading
import time
from collections.abc import Callable
from pathlib import Path

from watchdog import events
from watchdog.observers import Observer
from watchdog.observers.api import BaseObserver

from workbench.catalog.snapshots import is_ignored

_log = logging.getLogger(__name__)

_DEBOUNCE = 0.05
"""Seconds without events, after which a save or a checkout is taken to be complete."""
_MAX_DEBOUNCE = 1.0
_TICK = 0.5
_MIN_SWEEP_INTERVAL = 300.0
_SWEEP_SHARE = 0.002
"""The share of a core that goes to full scans, which catch what raises no event, as on NFS."""
_POLL_SHARE = 0.007

# Without a filter, every read of a file is an event too.
_CHANGES: list[type[events.FileSystemEvent]] = [
    events.FileCreatedEvent,
    events.FileModifiedEvent,
    events.FileMovedEvent,
    events.FileDeletedEvent,
    events.DirCreatedEvent,
    events.DirMovedEvent,
    events.DirDeletedEvent,
    events.EventsLostEvent,
]


class Watcher(events.FileSystemEventHandler):
    """Calls `refresh` with a folder's name (None for all), and `ledger` if that may have moved."""

    def __init__(
        self,
        root: Path,
        signals: Callable[[], list[Path]],
        refresh: Callable[[str | None], None],
        ledger: Callable[[], None],
    ) -> None:
        self._root = root
        self._signals = signals
        self._refresh = refresh
        self._ledger = ledger
        self._observer: BaseObserver | None = None
        self._watched: dict[str, int] | None = None
        self._polling = False
        self._last_failure = ""
        self._pending: dict[str, tuple[float, float]] = {}
        """For each folder with events, when the first and the last of them came."""
        self._lock = threading.Lock()
        self._wake = threading.Event()
        self._stopped = False
        self._start_observer(self._folders())
        self._next_sweep = time.monotonic() + (_TICK if self._polling else _MIN_SWEEP_INTERVAL)
        self._thread = threading.Thread(target=self._run, name="workbench-watcher", daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._stopped = True
        self._wake.set()
        if self._thread is not threading.current_thread():
            self._thread.join()

    def on_any_event(self, event: events.FileSystemEvent) -> None:
        if isinstance(event, events.DirModifiedEvent):
            return
        now, root = time.monotonic(), f"{self._root}/"
        for path in map(os.fsdecode, filter(None, (event.src_path, event.dest_path))):
            if path.rstrip("/") == str(self._root):
                # Events were lost, or the folder is gone and a new one may get its inode.
                self._watched = None
            elif path.startswith(root):
                parts = path.removeprefix(root).split("/")
                if any(map(is_ignored, parts)):
                    continue
                with self._lock:
                    self._pending[parts[0]] = self._pending.get(parts[0], (now,))[0], now
            self._wake.set()

    def _run(self) -> None:
        while not self._stopped:
            self._wake.clear()
            try:
                self._step()
                self._last_failure = ""
            except Exception as error:
                if str(error) != self._last_failure and self._root.is_dir():
                    _log.warning("The watcher of %s will try again: %s", self._root, error)
                self._last_failure = str(error)
            if self._wake.wait(_DEBOUNCE / 2 if self._pending else _TICK) and not self._stopped:
                # Coalesces a burst of events.
                time.sleep(_DEBOUNCE / 5)
        self._stop_observer()

    def _step(self) -> None:
        if (folders := self._folders()) != self._watched:
            self._start_observer(folders)
            self._next_sweep = time.monotonic() + _DEBOUNCE
        now = time.monotonic()
        with self._lock:
            due = [
                name
                for name, (first, last) in self._pending.items()
                if now - last >= _DEBOUNCE or now - first >= _MAX_DEBOUNCE
            ]
            for name in due:
                del self._pending[name]
        for name in due:
            self._refresh(name)
        self._ledger()
        if now >= self._next_sweep and not self._pending:
            self._sweep()

    def _sweep(self) -> None:
        started = time.thread_time()
        self._next_sweep = time.monotonic() + _TICK
        self._refresh(None)
        share, least = (
            (_POLL_SHARE, _TICK) if self._polling else (_SWEEP_SHARE, _MIN_SWEEP_INTERVAL)
        )
        self._next_sweep = time.monotonic() + max(least, (time.thread_time() - started) / share)

    def _start_observer(self, folders: dict[str, int]) -> None:
        self._stop_observer()
        self._watched = folders
        try:
            self._observer = observer = Observer()
            observer.start()
            for folder in folders:
                tools = folder == str(self._root)
                path = f"{folder}/" if tools else folder
                observer.schedule(self, path, recursive=tools, event_filter=_CHANGES)
            self._polling = False
        except (FileNotFoundError, NotADirectoryError):
            self._watched = None
        except OSError as error:
            self._stop_observer()
            if not self._polling:
                _log.warning(
                    "Cannot watch %s (%s), so it is polled instead. Calls still run the newest "
                    "version. On Linux, raise fs.inotify.max_user_watches and max_user_instances.",
                    self._root,
                    error.strerror or error,
                )
            self._polling = True

    def _stop_observer(self) -> None:
        observer, self._observer = self._observer, None
        if observer and observer.is_alive():
            observer.stop()
            observer.join()

    def _folders(self) -> dict[str, int]:
        """The inode of each folder to watch, if it is there."""
        found = {}
        for folder in (self._root, *self._signals()):
            with contextlib.suppress(OSError):
                found[str(folder)] = folder.stat().st_ino
        return found
