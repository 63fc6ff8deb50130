"""Searches lines with a Python regular expression, by `regex`, because `re` has no timeout."""

import io
import math
import re
import warnings
from collections.abc import Callable, Iterator

import regex

from workbench.errors import ToolError

_WIDTH = 500
_MAX_REPEATS = 100_000
_ESCAPE_OR_BRACE = re.compile(r"\\N\{[^}]*\}|\\.|(\{)(?!(?:\d+|\d*,\d*)\})", re.DOTALL)
_REPEAT = re.compile(r"(\)?)\s*\{(\d+)")


def compile_pattern(pattern: str, ignore_case: bool) -> "regex.Pattern[str]":
    if not pattern:
        raise ToolError("The pattern is empty. Give the text or expression to find.")
    try:
        # `re` defines the syntax: `regex` would take the literal braces of /users/{id} for its own.
        with warnings.catch_warnings(action="ignore"):
            re.compile(pattern)
        _check_repeats(pattern)
        escaped = _ESCAPE_OR_BRACE.sub(lambda found: r"\{" if found[1] else found[0], pattern)
        return regex.compile(escaped, regex.IGNORECASE if ignore_case else 0, cache_pattern=False)
    except (re.error, regex.error, OverflowError, RecursionError, ValueError) as error:
        raise ToolError(
            f"The pattern is not a valid regular expression: {error}. "
            "Put a backslash before a character that is meant literally."
        ) from None


def matching_lines(
    pattern: "regex.Pattern[str]", text: str, seconds_left: Callable[[], float]
) -> Iterator[tuple[int, str]]:
    """The number of each matching line, and its text around the match. Raises TimeoutError."""
    for number, ended in enumerate(io.StringIO(text, newline=None), 1):
        line = ended.removesuffix("\n")
        if match := pattern.search(line, timeout=seconds_left()):
            start = max(0, min(match.start() - _WIDTH // 5, len(line) - _WIDTH))
            end = start + _WIDTH
            yield number, f"{'…' if start else ''}{line[start:end]}{'…' if end < len(line) else ''}"


def _check_repeats(pattern: str) -> None:
    """`regex` unrolls counted repeats as it compiles, and no timeout covers that."""
    repeats = [(bool(group), max(1, int(count))) for group, count in _REPEAT.findall(pattern)]
    longest = max((count for group, count in repeats if not group), default=1)
    if longest * math.prod(count for group, count in repeats if group) > _MAX_REPEATS:
        raise ToolError(f"The pattern is too large: its counts repeat over {_MAX_REPEATS:,} times.")
