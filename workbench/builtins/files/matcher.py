"""Matches a regular expression in a process of its own, because `re` cannot be interrupted."""

import json
import math
import select
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from planner.protocols import Json
from workbench.errors import ToolError

_CHILD = Path(__file__).with_name("_matching.py")

Matcher = Callable[[str], list[tuple[int, str]]]
"""From a text to the number and content of each matching line."""


@contextmanager
def matcher(
    pattern: str, ignore_case: bool, most: int, seconds: float, check: Callable[[], None]
) -> Iterator[Matcher]:
    """Stops at `most` lines of a text. `check` is polled, and may raise to end the search."""
    argv = [sys.executable, "-I", "-S", "-W", "ignore", str(_CHILD), str(math.ceil(seconds) + 1)]
    child = subprocess.Popen(
        argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    )
    requests, replies = child.stdin, child.stdout
    assert requests and replies
    answered = select.poll()
    answered.register(replies, select.POLLIN)

    def ask(request: Json) -> Json:
        with suppress(BrokenPipeError):
            requests.write(json.dumps(request).encode() + b"\n")
            requests.flush()
        while not answered.poll(50):
            check()
        if not (reply := replies.readline()).endswith(b"\n"):
            check()
            raise ToolError("The search ended without a result. Use a simpler pattern.")
        return json.loads(reply)

    try:
        if problem := ask([pattern, ignore_case, most]):
            raise ToolError(
                f"The pattern is not a valid regular expression: {problem}. "
                "Put a backslash before a character that is meant literally."
            )
        yield ask
    finally:
        child.kill()
        child.communicate()
