"""Shows tools and values to a model in few tokens."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from planner.arguments import signature, type_name
from planner.protocols import Json, Passage, ToolInfo

_MAX_NOTES = 1500
_MARKER = re.compile(r"<(\s*/?\s*(?:untrusted|note)\b)", re.IGNORECASE)


@dataclass(frozen=True)
class ToolCard:
    signature: str
    description: str
    hints: Mapping[str, str]
    """What each parameter means, where that is known."""
    notes: str


def tool_card(tool: ToolInfo) -> ToolCard:
    returns = f" -> {type_name(tool.returns)}" if tool.returns else ""
    hints = {
        name: schema["description"]
        for name, schema in tool.parameters.get("properties", {}).items()
        if isinstance(schema, Mapping) and schema.get("description")
    }
    notes = tool.notes.strip().removeprefix(tool.description).strip()
    return ToolCard(
        signature(tool.name, tool.parameters) + returns,
        tool.description,
        hints,
        notes if len(notes) <= _MAX_NOTES else f"{notes[:_MAX_NOTES]} ...",
    )


def preview(value: Json, limit: int) -> str:
    """`value` as JSON; past `limit`, its start and end and what is known of its shape."""
    text = json.dumps(value, ensure_ascii=False, default=str)
    if len(text) <= limit:
        return text
    shape = f"{len(text):,} characters"
    if isinstance(value, list):
        shape = f"a list of {len(value):,} items"
    elif isinstance(value, dict):
        shape = f"an object with the fields {', '.join(map(str, value))[:300]}"
    tail = limit // 5
    return f"{text[: limit - tail]} [... cut; in all, {shape} ...] {text[len(text) - tail :]}"


def shown_notes(notes: Sequence[Passage]) -> list[Passage]:
    return [Passage(escape_tags(note.title), escape_tags(note.text)) for note in notes]


def escape_tags(text: str) -> str:
    """Text that cannot close the marker that it is shown inside."""
    return _MARKER.sub(r"&lt;\1", text)
