"""The planner's Model: a completion that is counted against the run and can be cancelled."""

import queue
import threading
from dataclasses import dataclass
from typing import TYPE_CHECKING

from planner.messages import Reply, Request
from workbench.runs.scope import Scope

if TYPE_CHECKING:
    from workbench.models.gateway import Gateway


@dataclass(frozen=True)
class RunModel:
    scope: Scope
    gateway: "Gateway"

    def complete(self, request: Request) -> Reply:
        scope = self.scope
        scope.check()
        scope.run.check_spend()
        outcome: queue.SimpleQueue[Reply | BaseException] = queue.SimpleQueue()

        def ask() -> None:
            try:
                outcome.put(self.gateway.complete(request, scope.choice))
            except BaseException as error:
                outcome.put(error)

        # In a thread, so that a cancellation or a deadline does not wait for a slow model.
        threading.Thread(target=ask, daemon=True).start()
        while True:
            try:
                reply = outcome.get(timeout=0.1)
            except queue.Empty:
                scope.check()
                continue
            if isinstance(reply, BaseException):
                raise reply
            scope.run.spend(reply)
            return reply
