"""One pursuit of a goal: its journalled rounds, its variables and what the model is shown."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from planner.check import check_plan
from planner.errors import PlanError, StepError, Stopped
from planner.executor import Executor, Limits, Outcome, below
from planner.messages import Reply, Request
from planner.plan import Plan, parse_plan
from planner.protocols import Journal, Json, Model, Toolbox
from planner.steps import Call, If, Map, While
from planner.trust import Taint


@dataclass(frozen=True)
class Result:
    """What one step gave."""

    step: str
    variable: str | None
    value: Json
    error: str | None
    untrusted: bool


@dataclass(frozen=True)
class Round:
    """What came of one reply."""

    refusal: str | None = None
    """Why none of it ran."""
    steps: Sequence[Json] = ()
    results: Sequence[Result] = ()
    failed: bool = False
    answered: bool = False
    """It ended with `say`, whose value is the last result."""


class Session:
    def __init__(
        self,
        model: Model,
        toolbox: Toolbox,
        journal: Journal,
        variables: Mapping[str, Json],
        limits: Limits,
        path: str,
    ) -> None:
        self.toolbox = toolbox
        self.limits = limits
        self.variables = dict(variables)
        self._model = model
        self._journal = journal
        self._path = path
        self._executor = Executor(toolbox, journal, limits)
        self._taint = Taint()
        self._round = 0
        self._tool_rounds = 0
        self._unnamed = 0

    @property
    def may_call_tools(self) -> bool:
        return (
            self.limits.max_tool_rounds is None or self._tool_rounds < self.limits.max_tool_rounds
        )

    def next_round(self) -> None:
        self._round += 1
        if self._round > self.limits.max_rounds:
            raise Stopped(f"No answer within the limit of {self.limits.max_rounds} rounds.")

    def reply(self, request: Callable[[], Request], name: str = "reply") -> Reply:
        """On a replay, `request` is not even built."""

        def complete() -> Json:
            reply = self._model.complete(request())
            return {"text": reply.text, "reasoning": reply.reasoning, "truncated": reply.truncated}

        record = self._journal.once(self._at(name), "reply", complete)
        return Reply(record["text"], reasoning=record["reasoning"], truncated=record["truncated"])

    def decide(self, name: str, compute: Callable[[], Json]) -> Json:
        """For anything else in this round that depends on the catalog."""
        return self._journal.once(self._at(name), "check", compute)

    def attempt(self, read: Callable[[], Plan]) -> Round:
        """Checks and runs this round's steps."""
        verdict = self.decide("check", lambda: self._check(read))
        if verdict["error"]:
            return Round(refusal=verdict["error"])
        plan = parse_plan(verdict["steps"])
        self._tool_rounds += bool(plan.tool_names())
        marked = self._taint.spread(plan.steps, lambda name: name in verdict["untrusted"])
        frame, failed = self._executor.frame(plan, self.variables), False
        try:
            self._executor.run(plan.steps, frame, self._at(""))
        except StepError:
            failed = True
        shown = _without_echoes(frame.outcomes)
        last = shown[-1] if shown else None
        answered = (
            last is not None
            and (last.step.type, last.error) == ("say", None)
            and (plan.steps[-1] is last.step or isinstance(plan.steps[-1], If))
        )
        results = [self._result(outcome, marked(outcome.step)) for outcome in shown]
        return Round(None, plan.source, results, failed, answered and not failed)

    def _at(self, name: str) -> str:
        return below(self._path, f"r{self._round}/{name}")

    def _check(self, read: Callable[[], Plan]) -> Json:
        try:
            plan = read()
            if plan.tool_names() and not self.may_call_tools:
                raise PlanError(
                    f"The limit of {self._tool_rounds} rounds of tool calls is reached. "
                    "Answer now, with say."
                )
            check_plan(plan, self.toolbox, self.variables)
        except PlanError as error:
            return {"error": str(error)}
        untrusted = sorted(filter(self._untrusted, plan.tool_names()))
        return {"error": None, "steps": plan.source, "untrusted": untrusted}

    def _untrusted(self, name: str) -> bool:
        with suppress(StepError):
            return self.toolbox.describe(name).untrusted
        return True  # It is yet to be written, and may reach the network.

    def _result(self, outcome: Outcome, untrusted: bool) -> Result:
        step, name = outcome.step, outcome.step.out
        if outcome.error is not None:
            return Result(step.type, None, None, outcome.error, untrusted)
        if name is None and isinstance(step, Call | Map):
            while name is None or name in self.variables:
                self._unnamed += 1
                name = f"result{self._unnamed}"
            self.variables[name] = outcome.value
            self._taint.variables.update([name] if untrusted else [])
        return Result(step.type, name, outcome.value, None, untrusted)


def _without_echoes(outcomes: Sequence[Outcome]) -> list[Outcome]:
    """A block repeats the value or error of the last step inside it."""
    shown: list[Outcome] = []
    for outcome in outcomes:
        if outcome.error is None:
            echo = isinstance(outcome.step, If | While)
        else:
            echo = bool(outcome.step.blocks() and shown and shown[-1].error == outcome.error)
        if not echo:
            shown.append(outcome)
    return shown
