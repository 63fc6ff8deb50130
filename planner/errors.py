"""The ways in which a plan does not reach its answer."""

from typing import Literal

WaitsFor = Literal["review", "answer", "approval", "interrupted"]


class PlanError(Exception):
    """A plan cannot be read or fails its check, so none of it ran."""


class StepError(Exception):
    """One step failed. `on_error` or the model may recover from it."""


class Stopped(Exception):
    """The whole run ends here: a limit was reached or it was cancelled."""


class GaveUp(Stopped):
    """A `fail` step ran. The message is its reason."""


class Parked(Exception):
    """The run waits for a person at `path`. `subject` is the tool, question or plan."""

    def __init__(self, waits_for: WaitsFor, subject: str, path: str) -> None:
        super().__init__(f"waiting ({waits_for}): {subject}")
        self.waits_for = waits_for
        self.subject = subject
        self.path = path


class ContextOverflow(Exception):
    """A request did not fit the model's window. A smaller one may."""
