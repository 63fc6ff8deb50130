"""Carries on the runs that are parked on a review, once that is over."""

from functools import partial

from workbench.background.shifts import Shifts
from workbench.background.worker import news_of
from workbench.errors import LeaseTakenError, WorkbenchError
from workbench.runs.runner import RunCallbacks
from workbench.wiring import Parts

_MOST_PARKED = 10_000


class ParkedRuns:
    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        self.shifts = Shifts()
        self._refused: set[str] = set()

    def carry_on(self) -> None:
        parts = self._parts
        for run in reversed(parts.journal.runs("waiting", _MOST_PARKED)):
            # A task goes through the queue, and another clone's run has its files over there.
            if run.request.background or run.clone != parts.runner.clone or run.id in self._refused:
                continue
            room = len(self.shifts.busy()) < parts.settings.worker.concurrency
            if room and parts.runner.is_ready(run):
                self.shifts.begin(run.id, partial(self._resume, run.id))

    def _resume(self, run_id: str, callbacks: RunCallbacks) -> None:
        try:
            run = self._parts.runner.resume(run_id, callbacks=callbacks)
            if run.status != "running":
                self._parts.notify(news_of(run))
        except LeaseTakenError:
            pass
        except WorkbenchError as error:
            self._refused.add(run_id)
            self._parts.notify(f"Run {run_id} cannot be carried on here: {error}")
