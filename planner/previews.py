"""Shows tools and values to a model within a number of tokens."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import islice

from planner.arguments import inline_refs, signature, type_name
from planner.protocols import Json, Passage, ToolInfo

_MAX_NOTES = 1500
_MARKER = re.compile(r"<(\s*+/?\s*+(?:untrusted|note)\b)", re.IGNORECASE)
_TOKEN = re.compile(r"[A-Za-z]{1,6}|\d{1,2}|[!-/:-@\[-`{-~]{1,2}|\s{2,8}|[^ ]")


@dataclass(frozen=True)
class ToolCard:
    signature: str
    description: str
    hints: Mapping[str, str]
    """What each parameter means, where that is known."""
    notes: str


def tool_card(tool: ToolInfo) -> ToolCard:
    returns = f" -> {type_name(inline_refs(tool.returns))}" if tool.returns else ""
    hints = {
        name: schema["description"]
        for name, schema in inline_refs(tool.parameters).get("properties", {}).items()
        if isinstance(schema, Mapping) and schema.get("description")
    }
    notes = tool.notes.strip().removeprefix(tool.description).strip()
    return ToolCard(
        signature(tool.name, tool.parameters) + returns,
        tool.description,
        hints,
        notes if len(notes) <= _MAX_NOTES else f"{notes[:_MAX_NOTES]} ...",
    )


def count_tokens(text: str) -> int:
    """An estimate for any tokenizer. Digits and punctuation cost far more than prose."""
    return sum(1 for _ in _TOKEN.finditer(text))


def head(text: str, tokens: int) -> str:
    """As much of the start of `text` as fits."""
    beyond = next(islice(_TOKEN.finditer(text), max(tokens, 0), None), None)
    return text[: beyond.start()] if beyond else text


def shape(value: Json) -> str:
    if isinstance(value, list):
        return f"a list of {len(value):,} items"
    if isinstance(value, dict):
        return f"an object with the fields {', '.join(map(str, value))[:300]}"
    return f"{len(str(value)):,} characters"


def preview(value: Json, limit: int) -> str:
    """`value` as JSON; past `limit` characters, its start and end and its shape."""
    text = json.dumps(value, ensure_ascii=False, default=str)
    if len(text) <= limit:
        return text
    tail = limit // 5
    return (
        f"{text[: limit - tail]} [... cut; in all, {shape(value)} ...] {text[len(text) - tail :]}"
    )


def shown_notes(notes: Sequence[Passage]) -> list[Passage]:
    return [Passage(escape_tags(note.title), escape_tags(note.text)) for note in notes]


def escape_tags(text: str) -> str:
    """Text that cannot close the marker that it is shown inside."""
    return _MARKER.sub(r"&lt;\1", text)


def shorten_values(value: Json) -> Json:
    """`value` with its long texts and lists cut, for a call that is long past."""
    if isinstance(value, dict):
        return {key: shorten_values(item) for key, item in value.items()}
    if isinstance(value, list):
        return [*map(shorten_values, value[:20]), *(["[cut]"] if value[20:] else [])]
    return f"{value[:200]} [cut]" if isinstance(value, str) and value[240:] else value
