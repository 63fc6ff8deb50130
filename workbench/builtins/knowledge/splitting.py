"""Cuts text into passages at the most natural break that keeps each one short enough."""

import re
from collections.abc import Iterator

_BREAKS = tuple(
    map(re.compile, (r"\n[ \t]*\n", r"(?<=[.!?])\s|(?<=[\u3002\uff01\uff1f])", r"\n", r"\s"))
)
"""Between paragraphs, sentences, lines and words."""


def split(text: str, size: int) -> Iterator[str]:
    """A cut within a paragraph overlaps a little, so that no statement is only seen in halves."""
    start = 0
    while len(text) - start > size:
        end, kind = _last_break(text, start + size // 3, start + size)
        if passage := text[start:end].strip():
            yield passage
        overlap = _BREAKS[-1].search(text, end - size // 8, end) if kind else None
        start = overlap.end() if overlap else end
    if passage := text[start:].strip():
        yield passage


def _last_break(text: str, earliest: int, latest: int) -> tuple[int, int]:
    for kind, pattern in enumerate(_BREAKS):
        if found := list(pattern.finditer(text, earliest, latest)):
            return found[-1].start(), kind
    return latest, len(_BREAKS)
