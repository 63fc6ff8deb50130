"""The format of a stored turn, and how older versions become the current one."""

from typing import Annotated, Literal

from pydantic import AwareDatetime, BaseModel, Field

from planner.protocols import Json

SCHEMA_VERSION = 2

Role = Literal["system", "user", "assistant", "tool"]


class _Stored(BaseModel, extra="allow"):
    """Keys that another program added survive an upgrade."""


class Text(_Stored):
    type: Literal["text", "reasoning"] = "text"
    text: str


class ToolCall(_Stored):
    type: Literal["tool_call"] = "tool_call"
    id: str
    name: str
    arguments: dict[str, Json] = {}


class ToolResult(_Stored):
    type: Literal["tool_result"] = "tool_result"
    tool_call_id: str = ""
    name: str = ""
    content: Json = None
    is_error: bool = False
    truncated: bool = False


Part = Annotated[Text | ToolCall | ToolResult, Field(discriminator="type")]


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


def upgraded(data: dict[str, Json]) -> Turn:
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
            ToolResult(content=plain.content) if plain.role == "tool" else Text(text=plain.content)
        )
        messages.append({**plain.model_dump(exclude={"content"}), "parts": [part]})
    return {**data, "messages": messages}


_UPGRADES = (_contents_to_parts,)
"""The first takes version 1 to version 2."""
