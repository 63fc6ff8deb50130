"""The one place where a request to a model is tried again."""

import random
import threading
from collections.abc import Callable
from typing import TypeVar

from workbench.models.failures import CallError

T = TypeVar("T")

_FIRST_WAIT = 0.5
_LONGEST_WAIT = 30.0


def with_retries(
    request: Callable[[], T], retries: int, closed: threading.Event, notify: Callable[[str], None]
) -> T:
    for number in range(retries):
        try:
            return request()
        except CallError as error:
            wait = error.retry_after
            if wait is None:
                # The jitter keeps parallel sub-agents from all coming back at once.
                wait = min(_FIRST_WAIT * 2**number * random.uniform(1, 1.5), _LONGEST_WAIT)
            if not error.transient or wait > _LONGEST_WAIT:
                raise
            cause = "hit a rate limit" if error.kind == "rate" else "failed"
            notify(f"The model {cause}; trying again in {wait:.1f} s.")
            if closed.wait(wait):
                raise
    return request()
