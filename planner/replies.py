"""Reads the JSON out of a model's reply. What is broken or cut off is never completed."""

import json
import math
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from planner.errors import PlanError
from planner.plan import MAX_DEPTH, Plan, looks_like_plan, parse_plan
from planner.protocols import Json

MAX_CHARACTERS = 1_000_000
_MAX_FALSE_STARTS = 1000

_LANDMARK = re.compile(r"<(/?)(think|thinking|reasoning)>|[{\[]", re.IGNORECASE)
_MEANT_AS_JSON = re.compile(r"""(?:\[\s*)?\{\s*(?:["'“]|\w+\s*:|\Z)""")
_END_OF_THOUGHT = re.compile(r"</(?:think|thinking|reasoning)>", re.IGNORECASE)
_FENCE_OPENS = re.compile(r"(?:```|~~~)\w*\s*\Z")


@dataclass(frozen=True)
class _Found:
    value: Json
    fenced: bool


def parse_reply(text: str) -> Plan:
    """The one step, list or plan object in a reply. Raises PlanError."""
    found = _scan(text)
    plans = [each for each in found if looks_like_plan(each.value)]
    return parse_plan(_only(plans or _objects(found)))


def find_json(text: str) -> Json:
    """The one JSON value in a reply: bare, fenced, amid prose or after reasoning."""
    found = _scan(text)
    with suppress(ValueError, RecursionError):
        bare = _END_OF_THOUGHT.split(text)[-1].strip().strip("`").removeprefix("json")
        return _DECODER.decode(bare)
    return _only(_objects(found) or found)


def _objects(found: Sequence[_Found]) -> list[_Found]:
    """Leaves out the likes of `[1]`, which in prose are not meant as the reply."""
    return [each for each in found if each.fenced or _holds_object(each.value)]


def _holds_object(value: Json) -> bool:
    return isinstance(value, dict) or any(isinstance(item, dict) for item in value)


def _only(found: Sequence[_Found]) -> Json:
    if not found:
        raise PlanError("The reply holds no JSON.")
    first, *others = [each for each in found if each.fenced] or found
    if any(other.value != first.value for other in others):
        raise PlanError("The reply holds several JSON values. Send one; put steps in one list.")
    return first.value


def _scan(text: str) -> list[_Found]:
    """Goes left to right, so that tags and backticks inside a JSON string are only text."""
    if len(text) > MAX_CHARACTERS:
        raise PlanError(f"The reply is over {MAX_CHARACTERS:,} characters long.")
    found: list[_Found] = []
    position = false_starts = 0
    while mark := _LANDMARK.search(text, position):
        start, position = mark.span()
        if mark[1]:  # Some servers swallow the opening tag: all so far was thought.
            found.clear()
        elif mark[2]:
            if not (end := _END_OF_THOUGHT.search(text, position)):
                break
            position = end.end()
        else:
            try:
                value, position = _DECODER.raw_decode(text, start)
            except RecursionError:
                raise PlanError(f"The reply is nested over {MAX_DEPTH} levels deep.") from None
            except ValueError as error:
                position = max(position, getattr(error, "pos", 0))
                false_starts += 1
                meant = _MEANT_AS_JSON.match(text, start)
                if false_starts > _MAX_FALSE_STARTS or (
                    meant and not _END_OF_THOUGHT.search(text, position)
                ):
                    raise PlanError(_broken(text, error)) from None
            else:
                fence = _FENCE_OPENS.search(text, max(0, start - 40), start)
                found.append(_Found(value, bool(fence)))
    return found


def _broken(text: str, error: ValueError) -> str:
    if not isinstance(error, json.JSONDecodeError):
        return f"The JSON in the reply is not valid: {error}."
    if not text[error.pos :].strip("` \t\r\n") or error.msg.startswith("Unterminated"):
        return "The JSON in the reply stops before its end."
    near = text[max(0, error.pos - 20) : error.pos + 20]
    return f"The JSON in the reply is not valid: {error.msg}, line {error.lineno}, near {near!r}."


def _unique(pairs: list[tuple[str, Json]]) -> dict[str, Json]:
    fields: dict[str, Json] = {}
    for key, value in pairs:
        if fields.setdefault(key, value) != value:
            raise ValueError(f"the key '{key}' has two values")
    return fields


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text} is not a finite number")
    return number


# Not strict: a raw line break inside a string has only one meaning.
_DECODER = json.JSONDecoder(
    strict=False, object_pairs_hook=_unique, parse_float=_finite, parse_constant=_finite
)
