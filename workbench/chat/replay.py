"""Shows earlier turns to the model, in the planner's own format and within a budget."""

import json
from collections.abc import Iterable
from itertools import islice

from planner.previews import escape_tags, preview
from planner.protocols import Json, Prompts
from planner.references import as_text
from workbench.chat.turns import TextPart, ToolCallPart, ToolResultPart, Turn

MAX_TURNS = 20
MAX_CHARACTERS = 12_000

# Together these keep any one turn within the budget, so the latest is always shown.
_MAX_TEXT = 2500
_MAX_CALLS = 5
_MAX_ARGUMENTS = 8
_MAX_VALUE = 300


def replay(latest: Iterable[Turn], prompts: Prompts) -> list[list[str]]:
    """[role, text] pairs, oldest first, of as many whole turns as fit."""
    shown: list[list[str]] = []
    room = MAX_CHARACTERS
    for turn in islice(latest, MAX_TURNS):
        messages = _messages(turn, prompts)
        room -= sum(len(text) for _, text in messages)
        if room < 0 and shown:
            break
        shown[:0] = messages
    return shown


def _messages(turn: Turn, prompts: Prompts) -> list[list[str]]:
    """The calls are shown too: from answers alone, a model learns to answer without calling."""
    if not (asked := _said(turn, "user")):
        return []
    messages = [["user", asked]]
    parts = [part for message in turn.messages for part in message.parts]
    results = {part.tool_call_id: part for part in parts if isinstance(part, ToolResultPart)}
    calls = [p for p in parts if isinstance(p, ToolCallPart) and p.id in results][-_MAX_CALLS:]
    if calls:
        outcomes = [
            (call.name, results[call.id].is_error, preview(results[call.id].content, _MAX_VALUE))
            for call in calls
        ]
        outcomes = [(name, failed, escape_tags(text)) for name, failed, text in outcomes]
        messages.append(["assistant", _plan([_step(call) for call in calls])])
        messages.append(["user", prompts.render("conversation/results.j2", results=outcomes)])
    answer = prompts.render(
        "conversation/answer.j2",
        said=_said(turn, "assistant"),
        status=turn.status,
        error=_cut(turn.error or "", _MAX_VALUE),
    ).strip()
    return [*messages, ["assistant", _plan([{"type": "say", "value": answer}])]]


def _said(turn: Turn, role: str) -> str:
    parts = (part for message in turn.messages if message.role == role for part in message.parts)
    texts = (part.text for part in parts if isinstance(part, TextPart) and part.type == "text")
    return _cut("\n".join(texts).strip(), _MAX_TEXT)


def _step(call: ToolCallPart) -> Json:
    given = dict(islice(call.arguments.items(), _MAX_ARGUMENTS))
    room = _MAX_VALUE // (len(given) or 1) + 40
    args = {
        name: value if len(as_text(value)) <= room else _cut(as_text(value), room)
        for name, value in given.items()
    }
    return {"type": "ask", **args} if call.name == "ask" else {"type": call.name, "args": args}


def _plan(steps: list[Json]) -> str:
    return json.dumps({"plan": steps}, ensure_ascii=False)


def _cut(text: str, limit: int) -> str:
    tail = limit // 4
    return text if len(text) <= limit else f"{text[: limit - tail]} [...] {text[-tail:]}"
