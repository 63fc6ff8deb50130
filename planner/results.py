"""Fits the results of one round into the room that the model's window gives them."""

import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from planner.executor import Excerpt
from planner.previews import count_tokens, escape_tags, head, shape
from planner.protocols import Json
from planner.references import as_text
from planner.session import Result
from planner.small import GLANCE_TOKENS, is_data

MAX_RESULTS = 40
_MAX_IMAGES = _MAX_NOTICES = 4
_MASKED_TOKENS = 60
_ERROR_TOKENS = 1500


@dataclass(frozen=True)
class Room:
    """In tokens."""

    result: int
    """For one result. All those of a round get twice this."""
    instruction: int
    masked: bool = False
    small: bool = False


def fit_results(results: Sequence[Result], room: Room, trusted: Collection[str]) -> list[Result]:
    """Each with the text to show as its value. `trusted` are errors in a reviewer's words."""
    texts = [_text(result) for result in results]
    sizes = [count_tokens(head(text, room.result)) for text in texts]
    share, left = room.result, 2 * room.result
    for done, size in enumerate(sorted(sizes)):
        if size * (len(sizes) - done) > left:
            share = max(left // (len(sizes) - done), _MASKED_TOKENS)
            break
        left -= size
    fitted = []
    for result, text in zip(results, texts, strict=True):
        limit = _MASKED_TOKENS if room.masked else share
        if result.error is not None:
            limit = min(limit, _ERROR_TOKENS)
        elif result.instruction:
            limit = room.instruction
        elif room.small and is_data(result):
            limit = min(limit, GLANCE_TOKENS)
        if (start := head(text, limit)) != text:
            hidden = room.masked and result.error is None and not result.instruction
            text = _cut(result, "" if hidden else start, not room.small)
        notices = dict.fromkeys(as_text(_without_images(each, [])) for each in result.notices)
        text += "".join(f"\n[{head(notice, limit)}]" for notice in list(notices)[:_MAX_NOTICES])
        untrusted = result.untrusted and result.error not in trusted
        text = escape_tags(text) if untrusted else text
        fitted.append(replace(result, value=text, untrusted=untrusted))
    return fitted


def images_in(results: Sequence[Result]) -> list[str]:
    urls: list[str] = []
    _without_images([[result.value, list(result.notices)] for result in results], urls)
    return urls[:_MAX_IMAGES]


def _text(result: Result) -> str:
    value = result.value
    if result.error is not None:
        return result.error
    if isinstance(value, str) and not (isinstance(value, Excerpt) or "\n" in value or value[200:]):
        return json.dumps(value, ensure_ascii=False)
    return as_text(_without_images(value, []))


def _cut(result: Result, start: str, pages: bool) -> str:
    """Says what is missing and how to get it."""
    if result.error is not None or not result.variable:
        return f"{start} [cut]"
    name = f"${result.variable}"
    offset = len(start) + (result.value.offset if isinstance(result.value, Excerpt) else 0)
    if not start:
        again = " Use show to read it again." if pages else ""
        return f"[Hidden to save room: {shape(result.value)}, still kept as {name}.{again}]"
    more = f" To read on, use show with value {name} and offset {offset}." if pages else ""
    whole = "" if isinstance(result.value, Excerpt) else f"; in all, {shape(result.value)}"
    return f"{start}\n[Cut here{whole}. A tool gets all of it as {name}.{more}]"


def _without_images(value: Json, urls: list[str]) -> Json:
    match value:
        case {"type": "image", "url": str(url)} if url.startswith("data:image/"):
            urls.append(url)
            return "(an image)"
        case dict():
            return {key: _without_images(item, urls) for key, item in value.items()}
        case list():
            return [_without_images(item, urls) for item in value]
    return value
