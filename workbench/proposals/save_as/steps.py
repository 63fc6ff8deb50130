"""Rewrites the values inside steps, and writes steps back as JSON."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from planner.conditions import COMPARISONS
from planner.plan import STEP_KEYS
from planner.protocols import Json
from planner.references import NAME
from planner.steps import Call, If, Map, Speak, Step, While, walk
from workbench.workspace.loading.validation import fold_key

REFERENCE = re.compile(rf"(?<!\\)\$(\{{?)({NAME})((?:\.-?\w+(?:-\w+)*|\[-?\d+\])*\}}?)")

Change = Callable[[Json, str], Json]
"""Takes a value and the key that it stands under."""


def with_inputs(step: Step, change: Change) -> Step:
    """The step with its own values changed. Its blocks are left alone."""
    if isinstance(step, Call):
        return replace(step, args={key: change(each, key) for key, each in step.args.items()})
    if isinstance(step, Speak):
        return replace(step, value=change(step.value, "value"))
    if isinstance(step, Map):
        return replace(step, target=change(step.target, f"{step.item}s"))
    assert isinstance(step, If | While)
    target, value = change(step.condition.target, "subject"), change(step.condition.value, "limit")
    return replace(step, condition=replace(step.condition, target=target, value=value))


def rewrite(step: Step, change: Callable[[Step], Step | None]) -> Step | None:
    """Applies `change` to the step and then to each step within it. None drops a step."""

    def block(steps: Sequence[Step]) -> list[Step]:
        return list(filter(None, (rewrite(each, change) for each in steps)))

    changed = change(step)
    if isinstance(changed, If):
        return replace(changed, then=block(changed.then), otherwise=block(changed.otherwise))
    if isinstance(changed, While | Map):
        return replace(changed, body=block(changed.body))
    return changed


def map_leaves(value: Json, change: Callable[[Json], Json]) -> Json:
    if isinstance(value, dict):
        return {key: map_leaves(item, change) for key, item in value.items()}
    return (
        [map_leaves(item, change) for item in value] if isinstance(value, list) else change(value)
    )


def leaves(value: Json) -> Iterator[Json]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from leaves(item)
    else:
        yield value


def names_read(steps: Sequence[Step]) -> set[str]:
    """Every `$name` in the steps, whether or not it is bound."""
    texts = (leaf for step in walk(steps) for leaf in leaves(step.inputs()))
    return {m[2] for text in texts if isinstance(text, str) for m in REFERENCE.finditer(text)}


class VariableNames:
    """Makes variable names that are not yet in use."""

    def __init__(self, taken: Iterable[str]) -> None:
        # These mean something else as a step's key, or under `parameters` in a header.
        self._taken = {*taken, *STEP_KEYS, "properties"}

    def fresh(self, preferred: str) -> str:
        stem = re.sub(r"^[\d_]+", "", re.sub(r"\W+", "_", preferred)) or "value"
        name, number = stem, 1
        while name in self._taken:
            number += 1
            name = f"{stem}_{number}"
        self._taken.add(name)
        return name


def as_json(step: Step) -> dict[str, Json]:
    fields: dict[str, Json]
    if isinstance(step, Call):
        clashes = set(map(fold_key, step.args)) & set(map(fold_key, STEP_KEYS))
        fields = {"args": step.args} if clashes else step.args
    elif isinstance(step, Speak):
        fields = {"value": step.value}
    elif isinstance(step, Map):
        fields = {"target": step.target, "as": step.item, "body": list(map(as_json, step.body))}
        fields |= {"parallel": step.parallel} if step.parallel else {}
    else:
        assert isinstance(step, If | While)
        fields = {"condition": _condition(step)}
        if isinstance(step, If):
            fields["then"] = list(map(as_json, step.then))
            fields |= {"else": list(map(as_json, step.otherwise))} if step.otherwise else {}
        else:
            fields["body"] = list(map(as_json, step.body))
            fields |= {"max_iterations": step.max_iterations} if step.max_iterations else {}
    out = {"out": f"${step.out}"} if step.out else {}
    on_error = {"on_error": "continue"} if step.continues else {}
    return {"type": step.type, **fields, **out, **on_error}


def _condition(step: If | While) -> Json:
    condition = step.condition
    value = {"value": condition.value} if condition.type in COMPARISONS else {}
    return {"type": condition.type, "target": condition.target, **value}
