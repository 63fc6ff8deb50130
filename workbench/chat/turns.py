"""A stored turn: its format, upgrades from older versions, and making one from a run."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from itertools import groupby
from typing import Annotated, Literal

from pydantic import AwareDatetime, BaseModel, Field

from planner.previews import preview
from planner.protocols import Json
from planner.references import as_text
from workbench.runs.records import Run, StepRecord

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


class Turn(_Stored):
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


def upgrade_turn(data: dict[str, Json]) -> Turn:
    """A turn of any version up to ours. Raises ValueError."""
    for upgrade in _UPGRADES[version_of(data) - 1 :]:
        data = upgrade(data)
    return Turn.model_validate({**data, "schema_version": SCHEMA_VERSION})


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


def turn_of(run: Run, records: Sequence[StepRecord]) -> Turn:
    parts: list[tuple[Role, Part]] = [("user", TextPart(text=run.goal))]
    for step in _top_level(records):
        parts += _parts(step)
    answer = TextPart(text=as_text(run.answer))
    if run.status == "done" and parts[-1] != ("assistant", answer):
        parts.append(("assistant", answer))
    return Turn(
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
