"""The files of one conversation: stored turns, the turns under way, and its last reset."""

import json
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from itertools import groupby
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AwareDatetime, BaseModel, Field

from planner.previews import preview
from planner.protocols import Json
from planner.references import as_text
from workbench.runs.records import Run, StepRecord
from workbench.workspace.disk import atomic_write, list_names, move, read_stored

SCHEMA_VERSION = 2
MAX_RESULT = 20_000
"""Characters of a result that a turn keeps. The journal has the whole."""

Role = Literal["system", "user", "assistant", "tool"]


class _Stored(BaseModel, extra="allow"):
    """Keys that another program added survive an upgrade."""


class TextPart(_Stored):
    type: Literal["text", "reasoning"] = "text"
    text: str


class ToolCallPart(_Stored):
    type: Literal["tool_call"] = "tool_call"
    id: str
    name: str
    arguments: dict[str, Json] = {}


class ToolResultPart(_Stored):
    type: Literal["tool_result"] = "tool_result"
    tool_call_id: str = ""
    name: str = ""
    content: Json = None
    is_error: bool = False
    truncated: bool = False


Part = Annotated[TextPart | ToolCallPart | ToolResultPart, Field(discriminator="type")]


class TurnMessage(_Stored):
    role: Role
    parts: list[Part]


class StoredTurn(_Stored):
    schema_version: int = SCHEMA_VERSION
    id: str
    created_at: AwareDatetime
    status: Literal["done", "failed", "waiting"] = "done"
    error: str | None = None
    messages: list[TurnMessage]


class _PlainMessage(_Stored):
    role: Role
    content: str


def version_of(data: Json) -> int:
    """Raises ValueError for what is not a turn at all."""
    version = data.get("schema_version", 1) if isinstance(data, dict) else None
    if type(version) is not int or version < 1:
        raise ValueError("not a turn")
    return version


def upgrade_turn(data: dict[str, Json]) -> StoredTurn:
    """A turn of any version up to ours. Raises ValueError."""
    for upgrade in _UPGRADES[version_of(data) - 1 :]:
        data = upgrade(data)
    return StoredTurn.model_validate({**data, "schema_version": SCHEMA_VERSION})


def _contents_to_parts(data: dict[str, Json]) -> dict[str, Json]:
    if not isinstance(data.get("messages"), list):
        raise ValueError("no messages")
    messages = []
    for plain in map(_PlainMessage.model_validate, data["messages"]):
        part = (
            ToolResultPart(content=plain.content)
            if plain.role == "tool"
            else TextPart(text=plain.content)
        )
        messages.append({**plain.model_dump(exclude={"content"}), "parts": [part]})
    return {**data, "messages": messages}


_UPGRADES = (_contents_to_parts,)
"""The first takes version 1 to version 2."""


def turn_of(run: Run, records: Sequence[StepRecord]) -> StoredTurn:
    parts: list[tuple[Role, Part]] = [("user", TextPart(text=run.goal))]
    for step in _top_level(records):
        parts += _parts(step)
    answer = TextPart(text=as_text(run.answer))
    if run.status == "done" and parts[-1] != ("assistant", answer):
        parts.append(("assistant", answer))
    return StoredTurn(
        id=run.id,
        created_at=datetime.fromtimestamp(run.created, UTC),
        status="waiting" if run.status == "running" else run.status,
        error=run.error,
        messages=[
            TurnMessage(role=role, parts=[part for _, part in group])
            for role, group in groupby(parts, key=lambda each: each[0])
        ],
    )


def _top_level(records: Sequence[StepRecord]) -> Iterator[StepRecord]:
    """The turn's own steps, without hooks and nested calls."""
    calls = {step.path for step in records if step.kind == "call"}
    for step in records:
        above = (step.path[:end] for end, mark in enumerate(step.path) if mark == "/")
        if calls.isdisjoint(above) and not step.path.startswith(("before.", "after.")):
            yield step


def _parts(step: StepRecord) -> Iterator[tuple[Role, Part]]:
    if step.kind == "reply" and step.value.get("reasoning"):
        yield "assistant", TextPart(type="reasoning", text=step.value["reasoning"])
    elif step.kind == "control" and step.type == "say" and step.ok:
        yield "assistant", TextPart(text=as_text(step.value))
    elif step.kind in ("call", "control"):
        yield "assistant", ToolCallPart(id=step.path, name=step.type, arguments=step.args or {})
        content = step.value if step.ok else step.error or "The call did not finish."
        long = len(as_text(content)) > MAX_RESULT
        result = ToolResultPart(
            tool_call_id=step.path,
            name=step.type,
            content=preview(content, MAX_RESULT) if long else content,
            is_error=not step.ok,
            truncated=long,
        )
        yield "tool", result


class _Reset(BaseModel):
    version: int = 1
    at: AwareDatetime


class ChatHistory:
    """Each file is written atomically under a unique name, so writers need no lock."""

    def __init__(self, folder: Path, notify: Callable[[str], None]) -> None:
        self._folder, self._notify = folder, notify
        self._turns = folder / "turns"
        self._warned = False

    def upgrade_all(self) -> None:
        """Upgrades every older turn, and moves unreadable files to quarantine."""
        for path in self._files():
            self._read(path)

    def add(self, turn: StoredTurn) -> None:
        """Adding a turn again replaces it."""
        at = turn.created_at.astimezone(UTC)
        self._write(self._turns / f"{at:%Y/%m/%d/%H%M%S-%f}-{turn.id}.json", turn)

    def latest(self) -> Iterator[StoredTurn]:
        """The turns since the last reset, newest first."""
        reset_at = self.last_reset()
        for path in self._files():
            if turn := self._read(path):
                if turn.created_at < reset_at:
                    return
                yield turn

    def last_reset(self) -> datetime:
        stored = read_stored(self._folder / "began.json", _Reset)
        return stored.at if stored else datetime.min.replace(tzinfo=UTC)

    def reset(self) -> None:
        self._write(self._folder / "began.json", _Reset(at=datetime.now(UTC)))

    def open(self, run_id: str) -> None:
        """Remembers a run whose turn is still to be added."""
        (self._folder / "open").mkdir(parents=True, exist_ok=True)
        (self._folder / "open" / run_id).touch()

    def open_runs(self) -> list[str]:
        return list_names(self._folder / "open")

    def close(self, run_id: str) -> bool:
        """True for the one caller that closed it."""
        try:
            (self._folder / "open" / run_id).unlink()
        except FileNotFoundError:
            return False
        return True

    def _files(self) -> Iterator[Path]:
        for day in sorted(self._turns.glob("*/*/*"), reverse=True):
            yield from sorted(day.glob("*.json"), reverse=True)

    def _read(self, path: Path) -> StoredTurn | None:
        try:
            data = json.loads(path.read_bytes())
            if (version := version_of(data)) > SCHEMA_VERSION:
                self._warn_newer(path, version)
                return None
            day = "-".join(path.parts[-4:-1])
            turn = upgrade_turn({"id": path.stem, "created_at": f"{day}T00:00:00Z", **data})
        except FileNotFoundError:
            return None
        except (OSError, ValueError, RecursionError):
            self._quarantine(path)
            return None
        if version < SCHEMA_VERSION:
            self._write(path, turn)
        return turn

    def _warn_newer(self, path: Path, version: int) -> None:
        if not self._warned:
            self._notify(
                f"{path} has schema_version {version}, and this Workbench reads up to "
                f"{SCHEMA_VERSION}. Such turns are left alone. Upgrade to use them."
            )
        self._warned = True

    def _quarantine(self, path: Path) -> None:
        target = self._folder / "quarantine" / path.relative_to(self._turns)
        if target.exists():
            target = target.with_stem(f"{target.stem}-{uuid.uuid4().hex[:8]}")
        with suppress(FileNotFoundError):
            move(path, target)
            self._notify(f"A turn of the history cannot be read. It was moved to {target}")

    def _write(self, path: Path, document: BaseModel) -> None:
        text = json.dumps(
            document.model_dump(), ensure_ascii=False, indent=1, default=datetime.isoformat
        )
        path.parent.mkdir(parents=True, exist_ok=True)
        # Half of a surrogate pair, which UTF-8 cannot hold, becomes its JSON escape.
        atomic_write(path, f"{text}\n".encode(errors="backslashreplace"), self._folder)
