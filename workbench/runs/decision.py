"""Writes what a person decided about a parked run into its journal."""

from dataclasses import dataclass, replace

from workbench.errors import InputError
from workbench.runs.journal import RunStore
from workbench.runs.records import Run, StepRecord


@dataclass(frozen=True)
class Decision:
    answer: str | None = None
    approve: bool = False
    retry: bool = False
    skip: bool = False
    model: str | None = None
    """Replaces the run's own model."""

    def __post_init__(self) -> None:
        if (self.answer is not None) + self.approve + self.retry + self.skip > 1:
            raise InputError("Give only one of --answer, --approve, --retry and --skip.")


NO_DECISION = Decision()


def apply_decision(journal: RunStore, run: Run, decision: Decision) -> bool:
    """Records the decision, and says whether the run has anything left to do."""
    if run.finished:
        # A failed step stays failed, so this only helps a run that its model or a limit ended.
        return decision.retry and run.status == "failed" and not run.cancelled
    if replace(decision, model=None) == NO_DECISION:
        return True
    records = journal.records(run.id)
    waiting = run.waiting
    if decision.retry or decision.skip:
        if waiting and waiting.reason != "interrupted":
            raise InputError(f"No step was interrupted. {run.advice}")
        for step in records:
            if step.state == "started":
                journal.set_step_state(
                    run.id, step.path, "entered" if decision.retry else "skipped"
                )
    elif waiting and waiting.reason == ("approval" if decision.approve else "answer"):
        step = StepRecord(waiting.path, "control", "ask", "done", {"value": waiting.subject})
        if decision.approve:
            step = replace(step, type="approval", value=True)
        else:
            step = replace(step, value=decision.answer)
        journal.write(run.id, len(records), step, {})
    else:
        wanted = "an approval" if decision.approve else "an answer"
        raise InputError(f"Run {run.id} does not wait for {wanted}. {run.advice}".strip())
    return True
