"""The JSONL log, which is the only record of what the knowledge base holds."""

import fcntl
import json
import os
import shutil
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pydantic import TypeAdapter

from workbench.builtins.knowledge.records import VERSION, Entry, Note, Record, Removal
from workbench.builtins.knowledge.summary import LOG, SUMMARY, Stamp, Summary, stamp_of
from workbench.errors import InputError
from workbench.workspace.disk import atomic_write


class Log:
    """Writers take turns under a lock. Readers need none: a line counts only once it is whole."""

    def __init__(self, folder: Path, notify: Callable[[str], None]) -> None:
        self._folder, self._file, self._notify = folder, folder / LOG, notify
        self._parser: TypeAdapter[Record] = TypeAdapter(Record)
        self._threads = threading.RLock()
        self._stamp: Stamp | None = None
        self._entries: dict[str, Entry] = {}
        self._lines: dict[str, bytes] = {}
        self._damaged: list[bytes] = []

    def entries(self) -> dict[str, Entry]:
        """The documents and notes by key. One that has not changed stays the same object."""
        with self._threads:
            self._refresh()
            return dict(self._entries)

    def summary(self) -> Summary:
        with self._threads:
            self._refresh()
            return self._summarise()

    def append(self, record: Record) -> None:
        """The record is on disk when this returns."""
        text = json.dumps(record.model_dump(exclude_none=True), ensure_ascii=False)
        # Half of a surrogate pair, which UTF-8 cannot hold, becomes its JSON escape.
        line = text.encode(errors="backslashreplace")
        with self._writing():
            with self._file.open("a+b") as file:
                size = file.tell()
                unended = size and os.pread(file.fileno(), 1, size - 1) != b"\n"
                file.write((b"\n" if unended else b"") + line + b"\n")
                file.flush()
                os.fsync(file.fileno())
            self._apply(record, line)
            if self._damaged or size > 2 * sum(map(len, self._lines.values())) + 2**16:
                self._rewrite()

    def compact(self) -> None:
        """Drops the lines that later ones replaced."""
        with self._writing():
            self._rewrite()

    @contextmanager
    def _writing(self) -> Iterator[None]:
        self._folder.mkdir(parents=True, exist_ok=True)
        with self._threads, (self._folder / "lock").open("ab") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            self._refresh()
            yield
            self._stamp = stamp_of(self._file)
            self._summarise()

    def _refresh(self) -> None:
        if (stamp := stamp_of(self._file)) == self._stamp:
            return
        known = {line: self._entries[key] for key, line in self._lines.items()}
        self._entries, self._lines, self._damaged, self._stamp = {}, {}, [], None
        for line in self._file.read_bytes().splitlines() if stamp else ():
            if record := known.get(line) or self._parse(line):
                self._apply(record, line)
            elif line.strip():
                self._damaged.append(line)
        self._stamp = stamp

    def _parse(self, line: bytes) -> Record | None:
        try:
            data = json.loads(line)
            if data["version"] > VERSION:
                raise InputError(
                    f"{self._file} was written by a newer Workbench. Upgrade to use it."
                )
            return self._parser.validate_python(data)
        except (ValueError, KeyError, TypeError, RecursionError):
            return None

    def _apply(self, record: Record, line: bytes) -> None:
        if isinstance(record, Removal):
            self._entries.pop(record.key, None)
            self._lines.pop(record.key, None)
        else:
            self._entries[record.key], self._lines[record.key] = record, line

    def _rewrite(self) -> None:
        if self._damaged:
            with (aside := self._folder / "damaged.txt").open("ab") as file:
                file.writelines(line + b"\n" for line in self._damaged)
            self._notify(f"Lines of the knowledge log cannot be read. They were moved to {aside}")
        # A rewrite that was killed left a copy of the log here.
        shutil.rmtree(scratch := self._folder / "scratch", ignore_errors=True)
        scratch.mkdir(exist_ok=True)
        atomic_write(self._file, b"".join(line + b"\n" for line in self._lines.values()), scratch)
        self._damaged = []

    def _summarise(self) -> Summary:
        owners = [entry.owner for entry in self._entries.values() if isinstance(entry, Note)]
        documents = len(self._entries) - len(owners)
        size = sum(map(len, self._lines.values()))
        indexes = len(set(owners)) + bool(documents)
        summary = Summary(documents, len(owners), indexes, size)
        # Only a cache: one that is torn, or not written at all, is made again.
        with suppress(OSError):
            (self._folder / SUMMARY).write_text(summary.stored(self._stamp))
        return summary
