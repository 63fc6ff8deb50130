"""The JSONL log, which is the only record of the knowledge base, and its cached summary."""

import fcntl
import hashlib
import json
import os
import shutil
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import astuple, dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, Field, TypeAdapter

from workbench.catalog.spec import ToolSpec
from workbench.display import pluralize
from workbench.errors import InputError
from workbench.workspace.disk import atomic_write
from workbench.workspace.paths import Workspace

LOG = "log.jsonl"
SUMMARY = "summary-1.json"

Stamp = list[int]

VERSION = 1


def knowledge_folder(workspace: Workspace) -> Path:
    return workspace.state / "knowledge"


def file_stamp(file: Path) -> Stamp | None:
    """Changes whenever the file does."""
    try:
        status = file.stat()
    except (FileNotFoundError, NotADirectoryError):
        return None
    return [status.st_ino, status.st_size, status.st_mtime_ns]


@dataclass(frozen=True)
class KnowledgeSummary:
    """Cached beside the log, because every listing of the catalog asks for it."""

    documents: int = 0
    notes: int = 0
    indexes: int = 0
    """One for the documents, and one for each owner of notes."""
    bytes: int = 0

    @classmethod
    def from_cache(cls, folder: Path) -> "KnowledgeSummary | None":
        """None when the log has to be read."""
        if (stamp := file_stamp(folder / LOG)) is None:
            return cls()
        try:
            made_from, figures = json.loads((folder / SUMMARY).read_bytes())
            return cls(*map(int, figures)) if made_from == stamp else None
        except (OSError, ValueError, TypeError):
            return None

    def to_json(self, stamp: Stamp | None) -> str:
        return json.dumps([stamp, astuple(self)])

    def __str__(self) -> str:
        size = f"{self.bytes / 1e6:.1f} MB" if self.bytes >= 1e6 else f"{self.bytes / 1e3:.1f} kB"
        return (
            f"{pluralize(self.documents, 'document')} and {pluralize(self.notes, 'note')} "
            f"in {pluralize(self.indexes, 'index', 'indexes')}, {size}"
        )


def digest(*values: object) -> str:
    return hashlib.sha256(json.dumps(values).encode()).hexdigest()[:16]


class Chunk(BaseModel, frozen=True, defer_build=True):
    """A stretch of a document, short enough to be one result."""

    text: str
    heading: str = ""
    page: int | None = None


class _Record(BaseModel, frozen=True, defer_build=True):
    version: int = VERSION
    at: str = Field(default_factory=lambda: datetime.now(UTC).isoformat(timespec="seconds"))


class DocumentRecord(_Record, frozen=True):
    """Replaces any earlier record of its path. It is one line, so it is written atomically."""

    kind: Literal["document"] = "document"
    path: str
    """From the workspace's root if it lies within, so that the workspace can move."""
    sha256: str
    passage_size: int
    passages: list[Chunk]
    notice: str | None = None
    """Names the encoding, if that was guessed."""

    @property
    def key(self) -> str:
        return f"document {self.path}"


class RemovalRecord(_Record, frozen=True):
    kind: Literal["removal"] = "removal"
    path: str

    @property
    def key(self) -> str:
        return f"document {self.path}"


class NoteRecord(_Record, frozen=True):
    kind: Literal["note"] = "note"
    owner: str = ""
    """`USER/TOPIC`, or empty when neither was given."""
    source: str = "agent"
    tags: list[str] = []
    content: str

    @property
    def key(self) -> str:
        return f"note {digest(self.owner, self.source, sorted(self.tags), self.content)}"


KnowledgeEntry = DocumentRecord | NoteRecord
LogRecord = Annotated[DocumentRecord | RemovalRecord | NoteRecord, Field(discriminator="kind")]


class KnowledgeLog:
    """Writers hold a lock. Readers need none: a line counts only once it is whole."""

    def __init__(self, folder: Path, notify: Callable[[str], None]) -> None:
        self._folder, self._file, self._notify = folder, folder / LOG, notify
        self._parser: TypeAdapter[LogRecord] = TypeAdapter(LogRecord)
        self._threads = threading.RLock()
        self._stamp: Stamp | None = None
        self._entries: dict[str, KnowledgeEntry] = {}
        self._lines: dict[str, bytes] = {}
        self._damaged: list[bytes] = []

    def entries(self) -> dict[str, KnowledgeEntry]:
        """The documents and notes by key. One that has not changed stays the same object."""
        with self._threads:
            self._refresh()
            return dict(self._entries)

    def summary(self) -> KnowledgeSummary:
        with self._threads:
            self._refresh()
            return self._summarise()

    def append(self, record: LogRecord) -> None:
        """The record is on disk when this returns."""
        text = json.dumps(record.model_dump(exclude_none=True), ensure_ascii=False)
        # Half of a surrogate pair, which UTF-8 cannot hold, becomes its JSON escape.
        line = text.encode(errors="backslashreplace")
        with self._write_lock():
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
        with self._write_lock():
            self._rewrite()

    @contextmanager
    def _write_lock(self) -> Iterator[None]:
        self._folder.mkdir(parents=True, exist_ok=True)
        with self._threads, (self._folder / "lock").open("ab") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            self._refresh()
            yield
            self._stamp = file_stamp(self._file)
            self._summarise()

    def _refresh(self) -> None:
        if (stamp := file_stamp(self._file)) == self._stamp:
            return
        known = {line: self._entries[key] for key, line in self._lines.items()}
        self._entries, self._lines, self._damaged, self._stamp = {}, {}, [], None
        for line in self._file.read_bytes().splitlines() if stamp else ():
            if record := known.get(line) or self._parse(line):
                self._apply(record, line)
            elif line.strip():
                self._damaged.append(line)
        self._stamp = stamp

    def _parse(self, line: bytes) -> LogRecord | None:
        try:
            data = json.loads(line)
            if data["version"] > VERSION:
                raise InputError(
                    f"{self._file} was written by a newer Workbench. Upgrade to use it."
                )
            return self._parser.validate_python(data)
        except (ValueError, KeyError, TypeError, RecursionError):
            return None

    def _apply(self, record: LogRecord, line: bytes) -> None:
        if isinstance(record, RemovalRecord):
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

    def _summarise(self) -> KnowledgeSummary:
        owners = [entry.owner for entry in self._entries.values() if isinstance(entry, NoteRecord)]
        documents = len(self._entries) - len(owners)
        size = sum(map(len, self._lines.values()))
        indexes = len(set(owners)) + bool(documents)
        summary = KnowledgeSummary(documents, len(owners), indexes, size)
        # Only a cache: one that is torn, or not written at all, is made again.
        with suppress(OSError):
            (self._folder / SUMMARY).write_text(summary.to_json(self._stamp))
        return summary


def with_contents(spec: ToolSpec, workspace: Workspace, notify: Callable[[str], None]) -> ToolSpec:
    """The query tool's spec, which says how much there is, and is pinned once there is content."""
    folder = knowledge_folder(workspace)
    try:
        summary = KnowledgeSummary.from_cache(folder) or KnowledgeLog(folder, notify).summary()
    except (InputError, OSError) as error:
        return replace(spec, description=f"{spec.description} It cannot be read: {error}")
    if not summary.indexes:
        return replace(spec, description=f"{spec.description} It is empty.")
    return replace(spec, description=f"{spec.description} It holds {summary}.", pinned=True)
