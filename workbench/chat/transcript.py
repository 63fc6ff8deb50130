"""Makes a turn of a run's journal."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from itertools import groupby

from planner.previews import preview
from planner.references import as_text
from workbench.chat.turns import (
    Part,
    Role,
    Text,
    ToolCall,
    ToolResult,
    Turn,
    TurnMessage,
)
from workbench.runs.records import Run, StepRecord

MAX_RESULT = 20_000
"""Characters of a result that a turn keeps. The journal has the whole."""


def turn_of(run: Run, records: Sequence[StepRecord]) -> Turn:
    parts: list[tuple[Role, Part]] = [("user", Text(text=run.goal))]
    for step in _own(records):
        parts += _parts(step)
    answer = Text(text=as_text(run.answer))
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


def _own(records: Sequence[StepRecord]) -> Iterator[StepRecord]:
    """What the turn itself did, without hooks and without what its tools did in turn."""
    calls = {step.path for step in records if step.kind == "call"}
    for step in records:
        above = (step.path[:end] for end, mark in enumerate(step.path) if mark == "/")
        if calls.isdisjoint(above) and not step.path.startswith(("before.", "after.")):
            yield step


def _parts(step: StepRecord) -> Iterator[tuple[Role, Part]]:
    if step.kind == "reply" and step.value.get("reasoning"):
        yield "assistant", Text(type="reasoning", text=step.value["reasoning"])
    elif step.kind == "control" and step.type == "say" and step.ok:
        yield "assistant", Text(text=as_text(step.value))
    elif step.kind in ("call", "control"):
        yield "assistant", ToolCall(id=step.path, name=step.type, arguments=step.args or {})
        content = step.value if step.ok else step.error or "The call did not finish."
        long = len(as_text(content)) > MAX_RESULT
        result = ToolResult(
            tool_call_id=step.path,
            name=step.type,
            content=preview(content, MAX_RESULT) if long else content,
            is_error=not step.ok,
            truncated=long,
        )
        yield "tool", result
