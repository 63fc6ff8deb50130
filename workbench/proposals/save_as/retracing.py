"""Finds the steps that made a run succeed, and what the model had seen when it wrote each."""

import itertools
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

from planner.errors import StepError
from planner.executor import Executor, Limits, Outcome
from planner.names import canonical
from planner.plan import Plan, parse_plan
from planner.protocols import Json
from planner.steps import Call, If, Map, Step, While, walk
from workbench.proposals.save_as.playback import Playback
from workbench.proposals.save_as.rewriting import (
    REFERENCE,
    Names,
    each_leaf,
    names_read,
    throughout,
    with_inputs,
)
from workbench.runs.records import Run

SCAFFOLDING = frozenset(
    {"create-tool", "self-improve", "request-tools", "thinking", "todo-read", "todo-write"}
)
"""Steps that served the model's way to the goal, and that a finished plan has no use for."""


@dataclass(frozen=True)
class Taken:
    step: Step
    seen: Mapping[str, Json]
    """The results that were known when it was written, by variable, oldest first."""


class Retracing:
    """Each top-level result gets a variable of its own, so that no later step overwrites it."""

    def __init__(self, run: Run, playback: Playback) -> None:
        self.authored = run.request.plan is not None
        """A person wrote the steps, before there was any result to copy."""
        self._playback = playback
        self._variables = dict(run.request.variables)
        self._rounds = [("", parse_plan(run.request.plan))] if self.authored else self._accepted()
        spelled = (plan.variables | names_read(plan.steps) for _, plan in self._rounds)
        self.names = Names(itertools.chain(self._variables, *spelled))
        self._bound = set(self._variables)
        self._renamed: dict[str, str] = {}
        self._results: dict[str, Json] = {}
        self._unnamed = (f"result{number}" for number in itertools.count(1))

    def steps(self) -> Iterator[Taken]:
        for path, plan in self._rounds:
            yield from self._round(path, plan)

    def _accepted(self) -> list[tuple[str, Plan]]:
        return [
            (path.removesuffix("/check"), parse_plan(record.value["steps"]))
            for path, record in self._playback.records.items()
            if re.fullmatch(r"r\d+/check", path) and not record.value["error"]
        ]

    def _round(self, path: str, plan: Plan) -> Iterator[Taken]:
        executor = Executor(self._playback, self._playback, Limits())
        frame = executor.frame(plan, self._variables)
        with suppress(StepError):
            executor.run(plan.steps, frame, path)
        outcomes = {id(outcome.step): outcome for outcome in frame.outcomes}
        implied = {} if self.authored else self._name_as_the_loop_does(frame.outcomes)
        seen = dict(self._results)
        for index, step in enumerate(plan.steps):
            outcome = outcomes.get(id(step))
            if outcome and self._is_kept(outcome, plan, index):
                kept = self._settled(step, implied)
                self._bound |= {each.out for each in walk([kept]) if each.out}
                if kept.out and outcome.error is None:
                    self._results[kept.out] = outcome.value
                yield Taken(kept, seen)
        for name, value in self._variables.items():
            within = name in plan.variables or name in implied.values()
            if within and (ours := self._renamed.get(name, name)) in self._bound:
                self._results.setdefault(ours, value)

    def _name_as_the_loop_does(self, outcomes: list[Outcome]) -> dict[int, str]:
        implied = {}
        for outcome in outcomes:
            step = outcome.step
            if outcome.error is None and step.out is None and isinstance(step, Call | Map):
                name = next(name for name in self._unnamed if name not in self._variables)
                implied[id(step)], self._variables[name] = name, outcome.value
        return implied

    def _is_kept(self, outcome: Outcome, plan: Plan, index: int) -> bool:
        step = outcome.step
        if canonical(step.type) in SCAFFOLDING:
            return False
        if outcome.error is not None:
            # A later step may ask whether it worked.
            return step.continues and step.out in names_read(plan.steps[index + 1 :])
        is_answer = plan is self._rounds[-1][1] and step is plan.steps[-1]
        return step.type != "say" or self.authored or is_answer or step.out is not None

    def _settled(self, top: Step, implied: Mapping[int, str]) -> Step:
        def rename(step: Step) -> Step | None:
            if canonical(step.type) in SCAFFOLDING:
                return None
            out = step.out or implied.get(id(step))
            step = with_inputs(step, lambda value, _: each_leaf(value, self._rename_in))
            if isinstance(step, Map):
                step = replace(step, item=self._renamed.get(step.item, step.item))
            return replace(step, out=out and self._renamed.get(out, out))

        step = throughout(top, rename)
        assert step is not None
        if self.authored or top.type == "say" or isinstance(top, If | While):
            return step
        unused = top.out and top.out not in self._bound and top.out not in self._renamed
        name = top.out if top.out and unused else self.names.fresh(top.out or top.type)
        if known_as := top.out or implied.get(id(top)):
            self._renamed[known_as] = name
        return replace(step, out=name)

    def _rename_in(self, leaf: Json) -> Json:
        if not isinstance(leaf, str):
            return leaf
        return REFERENCE.sub(lambda m: f"${m[1]}{self._renamed.get(m[2], m[2])}{m[3]}", leaf)
