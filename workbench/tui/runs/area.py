"""Runs: starts goals, follows them, and carries parked ones on."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from typing import Any, ClassVar

from textual.binding import Binding, BindingType
from textual.content import Content

from planner.names import canonical
from workbench.runs.events import Event
from workbench.runs.records import Run
from workbench.tui.desk import Desk, Visit
from workbench.tui.dialogs.choice import Choice
from workbench.tui.dialogs.confirm import Confirm
from workbench.tui.dialogs.prompt import Prompt
from workbench.tui.jobs import Progress
from workbench.tui.runs.page import run_page
from workbench.tui.state import State
from workbench.tui.text import ink
from workbench.tui.text.ink import FAINT, KEY, joined, marked
from workbench.tui.text.lines import BLANK, Line, prose
from workbench.tui.widgets.area import Area
from workbench.tui.widgets.rows import Cells
from workbench.workspace.database import LeaseTakenError
from workbench.workspace.display import one_line

_JOB = "run/"


@dataclass(frozen=True)
class Followed:
    run: Run
    ready: bool
    pulse: int
    """Changes at each reading while the run works, so that its new steps are drawn."""


class RunsArea(Area[Followed]):
    TITLE = "Runs"
    HEADERS = ("STATUS", "GOAL", "AGE", "RUN")
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("n", "goal", "New goal", tooltip="Type a goal and watch it run"),
        Binding("c", "carry_on", "Continue", tooltip="Answer, approve or resume a waiting run"),
        Binding("x", "cancel", "Cancel", tooltip="End a run that has not finished"),
    ]

    def __init__(self, desk: Desk, *, spared: str | None = None) -> None:
        """Runs that wait for the tool `spared` are left for the caller to resume."""
        super().__init__(desk)
        self._spared, self._pulse = spared, count(1)
        self._tried: set[tuple[str, float]] | None = None

    def items_of(self, state: State) -> dict[str, Followed]:
        pulse = next(self._pulse)
        return {
            run.id: Followed(run, run.id in state.ready, pulse * (run.status == "running"))
            for run in state.runs
        }

    def cells(self, item: Followed) -> Cells:
        run = item.run
        goal = (run.goal, "") if run.goal else ("a plan", FAINT)
        return marked(run.status), goal, (ink.age(run.created), FAINT), (run.id[:8], FAINT)

    def keywords(self, item: Followed) -> str:
        run = item.run
        return f"{run.id} {run.error or ''} {run.waiting.subject if run.waiting else ''}"

    def title(self, item: Followed) -> Content:
        return joined((f"Run {item.run.id}", "bold"))

    def lines(self, item: Followed, view: str) -> Sequence[Line]:
        return run_page(item.run, self.parts.journal.records(item.run.id), ready=item.ready)

    def empty(self) -> Sequence[Line]:
        hint = joined("Press ", ("n", KEY), " to type a goal and watch it run.")
        return [BLANK, prose("Nothing has run yet.", "bold", 1), prose(hint, indent=1)]

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action == "goal" or super().check_action(action, parameters)

    def advice(self, item: Followed) -> str:
        return f"This run is {item.run.status}."

    def offers(self, action: str, item: Followed) -> bool:
        return not item.run.finished if action == "cancel" else item.run.waiting is not None

    def under_way(self) -> list[str]:
        return [job.removeprefix(_JOB) for job in self.desk.jobs.running if job.startswith(_JOB)]

    def resume_ready(self, state: State) -> None:
        """Resumes each run whose tool is decided on while the UI is open.

        One that was ready before is left alone, so that opening the UI never spends anything.
        """
        ready = [run for run in state.runs if run.id in state.ready]
        if self._tried is None:
            self._tried = {(run.id, run.updated) for run in ready}
        for run in ready:
            spared = run.request.background or (run.waiting and run.waiting.subject == self._spared)
            if not (spared or (run.id, run.updated) in self._tried or run.id in self.under_way()):
                self._tried.add((run.id, run.updated))
                self._resume(run.id)

    def action_goal(self) -> None:
        def start(goal: str) -> None:
            request = replace(self.desk.workbench.defaults, goal=goal)
            self.desk.work("goal/", "Starting", lambda _: self.parts.runner.create(request), follow)

        def follow(run_id: str) -> None:
            self._resume(run_id)
            self.post_message(Visit("runs", run_id))

        question = "What do you want done? A tool that is lacking will come to the Queue."
        self.app.push_screen(Prompt("New goal", "Run", question, start))

    def action_carry_on(self) -> None:
        self._carry_on(self.item.run, ready=self.item.ready)

    def action_cancel(self) -> None:
        run, workbench = self.item.run, self.desk.workbench
        cancel = partial(
            self.desk.work, f"cancel/{run.id}", "Cancelling", lambda _: workbench.cancel(run.id)
        )
        lines = [prose(run.goal or "A plan"), prose("What its steps have done stays done.", FAINT)]
        title = f"End run {run.id}?"
        self.app.push_screen(Confirm(title, "End it", lambda: lines, lambda: cancel(self._tell)))

    def _carry_on(self, run: Run, *, ready: bool = False) -> None:
        waiting = run.waiting
        assert waiting, "only a waiting run is carried on"
        resume, subject = partial(self._resume, run.id), waiting.subject
        if waiting.reason == "answer":
            self.app.push_screen(
                Prompt("The run asks", "Answer", subject, lambda it: resume(answer=it))
            )
        elif waiting.reason == "approval":
            approve = partial(resume, approve=True)
            self.app.push_screen(Confirm("Approve?", "Approve", lambda: [prose(subject)], approve))
        elif waiting.reason == "interrupted" and subject:
            question = f"The run was interrupted inside {subject}, which may have had its effect."
            options = {
                "Run the step again": partial(resume, retry=True),
                "Go past it": partial(resume, skip=True),
            }
            self.app.push_screen(Choice("Continue", question, options))
        elif waiting.reason == "review" and not ready:
            for item in self.desk.state.queue:
                if canonical(item.key) == canonical(subject):
                    self.post_message(Visit("queue", item.key))
        else:
            resume()

    def _resume(self, run_id: str, **decision: Any) -> None:
        def work(progress: Progress) -> Run | None:
            # Another process, such as `workbench run --wait`, may be carrying it on.
            with suppress(LeaseTakenError):
                follow = partial(_follow, progress)
                return self.desk.workbench.resume(run_id, progress=follow, **decision)
            return None

        self.desk.work(_JOB + run_id, f"Run {run_id}", work, self._tell)

    def _is_watched(self, run: Run) -> bool:
        return self.display and self.screen.is_active and self.rows.key == run.id

    def _tell(self, run: Run | None) -> None:
        if run is None or run.status == "running":
            return
        if run.waiting and run.waiting.reason == "interrupted" and self._is_watched(run):
            # Only resuming finds out which step was cut short.
            self._carry_on(run)
        elif run.waiting:
            waits = f"{run.waiting.reason}: {one_line(run.waiting.subject)}"
            self.desk.tell(f"Run {run.id} waits for {waits}", "warning")
        elif run.status == "done":
            self.desk.tell(f"Run {run.id} is done: {one_line(ink.pretty(run.answer), 200)}")
        else:
            self.desk.tell(f"Run {run.id} failed: {one_line(run.error, 300)}", "error")


def _follow(progress: Progress, event: Event) -> None:
    if event.kind == "note":
        progress(event.text)
    elif event.kind == "started" and event.step and event.step.kind != "check":
        progress("the model is thinking" if event.step.kind == "reply" else event.step.type)
