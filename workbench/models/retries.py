"""Tries a request again after a rate limit or a server error, and shows the wait."""

import math
import random
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from workbench.models.errors import CallError

T = TypeVar("T")

_SHORT_WAIT = 30.0
"""With another model to fall back to, no longer wait is made."""
_MAX_WAITING = 300.0
"""In all, for a caller with no deadline."""
_BACKOFFS = 6
"""For a busy provider that names no time. Together they outlast a per-minute limit."""


@dataclass(frozen=True)
class RetryPolicy:
    retries: int
    deadline: float | None
    """By `time.monotonic`."""
    patient: bool = False
    """Whether a busy provider is waited for beyond `retries`."""
    has_fallback: bool = False

    def delay(self, error: CallError, failures: int, waited: float) -> float | None:
        """Seconds until the next try, or None to give up. `failures` includes this one."""
        if not error.transient:
            return None
        busy = error.kind != "server"
        # The jitter keeps parallel sub-agents from all coming back at once.
        backoff = min(
            2.0 ** (min(failures, 9) - (1 if busy else 2)) * random.uniform(1, 1.5), _SHORT_WAIT
        )
        delay = backoff if error.retry_after is None else error.retry_after
        if failures > self.retries:
            worth_waiting = failures <= _BACKOFFS if error.retry_after is None else delay >= 1
            if not (busy and worth_waiting and self.patient and not self.has_fallback):
                return None
        left = _MAX_WAITING - waited if self.deadline is None else self.deadline - time.monotonic()
        return None if delay > left or (self.has_fallback and delay > _SHORT_WAIT) else delay


def with_retries(
    send: Callable[[], T],
    policy: RetryPolicy,
    *,
    notify: Callable[[str], None] = lambda text: None,
    on_wait: Callable[[str], None] | None = None,
    check_cancelled: Callable[[], None] = lambda: None,
) -> T:
    """`on_wait` gets a countdown. Without it, `notify` is told of each wait once."""
    failures, waited = 0, 0.0
    while True:
        try:
            return send()
        except CallError as error:
            failures += 1
            if (delay := policy.delay(error, failures, waited)) is None:
                raise
            cause = {"rate": "hit a rate limit", "overloaded": "is overloaded"}.get(
                error.kind, "failed"
            )
        if on_wait is None or cause == "failed":
            notify(f"The model {cause}; trying again in {delay:.1f} s.")
        waited += delay
        end, shown = time.monotonic() + delay, 0
        while (left := end - time.monotonic()) > 0:
            check_cancelled()
            if on_wait and cause != "failed" and shown != (shown := math.ceil(left)):
                on_wait(f"The model {cause}; trying again in {shown} s.")
            time.sleep(min(left, 0.1))
