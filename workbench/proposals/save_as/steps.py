"""Recovers a run's steps by playing its records through the executor, and rewrites them."""

import itertools
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from planner.arguments import check_arguments
from planner.conditions import COMPARISONS
from planner.errors import StepError, Stopped
from planner.executor import Executor, Limits, Outcome
from planner.names import canonical
from planner.plan import STEP_KEYS, Plan, parse_plan
from planner.protocols import Briefing, Json, ToolInfo
from planner.references import NAME
from planner.steps import Call, If, Map, Speak, Step, While, walk
from workbench.catalog.spec import ToolSpec
from workbench.runs.records import RunRequest, StepRecord
from workbench.workspace.formats.json import leaves, map_leaves
from workbench.workspace.formats.validation import fold_key

REFERENCE = re.compile(rf"(?<!\\)\$(\{{?)({NAME})((?:\.-?\w+(?:-\w+)*|\[-?\d+\])*\}}?)")

Change = Callable[[Json, str], Json]
"""Takes a value and the key that it stands under."""

Specs = Callable[[str], ToolSpec | None]

_FOR_THE_MODEL = frozenset(
    {"create-tool", "self-improve", "request-tools", "thinking", "todo-read", "todo-write"}
)
"""Tools that help a model to plan. A saved plan leaves them out."""


def with_inputs(step: Step, change: Change) -> Step:
    """The step with its own values changed. Its blocks are left alone."""
    if isinstance(step, Call):
        return replace(step, args={key: change(each, key) for key, each in step.args.items()})
    if isinstance(step, Speak):
        return replace(step, value=change(step.value, "value"))
    if isinstance(step, Map):
        return replace(step, target=change(step.target, f"{step.item}s"))
    assert isinstance(step, If | While)
    target, value = change(step.condition.target, "subject"), change(step.condition.value, "limit")
    return replace(step, condition=replace(step.condition, target=target, value=value))


def rewrite(step: Step, change: Callable[[Step], Step | None]) -> Step | None:
    """Applies `change` to the step and then to each step within it. None drops a step."""

    def block(steps: Sequence[Step]) -> list[Step]:
        return list(filter(None, (rewrite(each, change) for each in steps)))

    changed = change(step)
    if isinstance(changed, If):
        return replace(changed, then=block(changed.then), otherwise=block(changed.otherwise))
    if isinstance(changed, While | Map):
        return replace(changed, body=block(changed.body))
    return changed


def names_read(steps: Sequence[Step]) -> set[str]:
    """Every `$name` in the steps, whether or not it is bound."""
    texts = (leaf for step in walk(steps) for leaf in leaves(step.inputs()))
    return {m[2] for text in texts if isinstance(text, str) for m in REFERENCE.finditer(text)}


class VariableNames:
    """Makes variable names that are not yet in use."""

    def __init__(self, taken: Iterable[str]) -> None:
        # These mean something else as a step's key, or under `parameters` in a header.
        self._taken = {*taken, *STEP_KEYS, "properties"}

    def fresh(self, preferred: str) -> str:
        stem = re.sub(r"^[\d_]+", "", re.sub(r"\W+", "_", preferred)) or "value"
        name, number = stem, 1
        while name in self._taken:
            number += 1
            name = f"{stem}_{number}"
        self._taken.add(name)
        return name


def as_json(step: Step) -> dict[str, Json]:
    fields: dict[str, Json]
    if isinstance(step, Call):
        clashes = set(map(fold_key, step.args)) & set(map(fold_key, STEP_KEYS))
        fields = {"args": step.args} if clashes else step.args
    elif isinstance(step, Speak):
        fields = {"value": step.value}
    elif isinstance(step, Map):
        fields = {"target": step.target, "as": step.item, "body": list(map(as_json, step.body))}
        fields |= {"parallel": step.parallel} if step.parallel else {}
    else:
        assert isinstance(step, If | While)
        fields = {"condition": _condition(step)}
        if isinstance(step, If):
            fields["then"] = list(map(as_json, step.then))
            fields |= {"else": list(map(as_json, step.otherwise))} if step.otherwise else {}
        else:
            fields["body"] = list(map(as_json, step.body))
            fields |= {"max_iterations": step.max_iterations} if step.max_iterations else {}
    out = {"out": f"${step.out}"} if step.out else {}
    on_error = {"on_error": "continue"} if step.continues else {}
    return {"type": step.type, **fields, **out, **on_error}


def _condition(step: If | While) -> Json:
    condition = step.condition
    value = {"value": condition.value} if condition.type in COMPARISONS else {}
    return {"type": condition.type, "target": condition.target, **value}


class Playback:
    """A Toolbox and Journal that answers each call with the record at the same path."""

    def __init__(self, records: Sequence[StepRecord], specs: Specs) -> None:
        self.records, self.specs = {record.path: record for record in records}, specs
        self.played: dict[str, list[StepRecord]] = defaultdict(list)

    def describe(self, name: str) -> ToolInfo:
        if (spec := self.specs(name)) is None:
            raise StepError(f"There is no longer a working tool '{name}'.")
        return ToolInfo(spec.name, spec.description, spec.parameters)

    def briefing(self, goal: str) -> Briefing:
        return Briefing(())

    def call(self, name: str, args: Mapping[str, Json], path: str) -> Json:
        if (record := self.records.get(path)) is None:
            raise StepError("It did not run.")
        self.played[canonical(name)].append(record)
        return _value_of(record)

    def ask(self, question: str, path: str) -> str:
        return str(self.call("ask", {}, path))

    def once(self, path: str, kind: str, compute: Callable[[], Json]) -> Json:
        return compute()

    def record(self, path: str, step: str, value: Json = None, error: str | None = None) -> None:
        """Playback is not journalled."""


class StrictPlayback(Playback):
    """Answers by tool and arguments instead of by path, and stops at a call that was not made."""

    def __init__(self, first: Playback) -> None:
        super().__init__((), first.specs)
        self.played = first.played

    def call(self, name: str, args: Mapping[str, Json], path: str) -> Json:
        given = check_arguments(name, self.describe(name).parameters, args)
        made = self.played[canonical(name)]
        for record in made:
            if record.args == given:
                made.remove(record)
                return _value_of(record)
        raise Stopped(f"it would call {name} with other arguments than the run did.")

    def ask(self, question: str, path: str) -> str:
        if not self.played["ask"]:
            raise Stopped("it would ask a question that the run did not.")
        return str(self.played["ask"].pop(0).value)


def _value_of(record: StepRecord) -> Json:
    if record.state == "failed":
        raise StepError(record.error)
    return record.value


@dataclass(frozen=True)
class KeptStep:
    step: Step
    seen: Mapping[str, Json]
    """The results that the model had seen when it wrote the step, by variable, oldest first."""


class RunSteps:
    """The steps of a run that succeeded, across its rounds.

    Each result of a model's step gets a variable of its own, so that no later step overwrites it.
    """

    def __init__(self, request: RunRequest, playback: Playback) -> None:
        self.by_model = request.plan is None
        self._playback, self._variables = playback, dict(request.variables)
        self._rounds = self._accepted_plans() if self.by_model else [("", parse_plan(request.plan))]
        spelled = (plan.variables | names_read(plan.steps) for _, plan in self._rounds)
        self.names = VariableNames(itertools.chain(self._variables, *spelled))
        self._bound = set(self._variables)
        self._renamed: dict[str, str] = {}
        self._unnamed = (f"result{number}" for number in itertools.count(1))

    def __iter__(self) -> Iterator[KeptStep]:
        results: dict[str, Json] = {}
        for path, plan in self._rounds:
            executor = Executor(self._playback, self._playback, Limits())
            frame = executor.frame(plan, self._variables)
            with suppress(StepError):
                executor.run(plan.steps, frame, path)
            outcomes = {id(outcome.step): outcome for outcome in frame.outcomes}
            implied = self._bind_unnamed(frame.outcomes) if self.by_model else {}
            seen = dict(results)
            for index, step in enumerate(plan.steps):
                if (outcome := outcomes.get(id(step))) and self._is_kept(outcome, plan, index):
                    kept = self._rename(step, implied)
                    self._bound |= {each.out for each in walk([kept]) if each.out}
                    if kept.out and outcome.error is None:
                        results[kept.out] = outcome.value
                    yield KeptStep(kept, seen)

    def _accepted_plans(self) -> list[tuple[str, Plan]]:
        return [
            (path.removesuffix("/check"), parse_plan(record.value["steps"]))
            for path, record in self._playback.records.items()
            if re.fullmatch(r"r\d+/check", path) and not record.value["error"]
        ]

    def _bind_unnamed(self, outcomes: list[Outcome]) -> dict[int, str]:
        """Binds $result1, $result2 and so on, as the goal loop did."""
        implied = {}
        for outcome in outcomes:
            step = outcome.step
            has_result = isinstance(step, Call | Map) and not self._is_show(step)
            if has_result and outcome.error is None and step.out is None:
                name = next(name for name in self._unnamed if name not in self._variables)
                implied[id(step)], self._variables[name] = name, outcome.value
        return implied

    def _is_kept(self, outcome: Outcome, plan: Plan, index: int) -> bool:
        step = outcome.step
        if self._is_for_the_model(step):
            return False
        if outcome.error is not None:
            # A later step may ask whether it worked.
            return step.continues and step.out in names_read(plan.steps[index + 1 :])
        is_answer = plan is self._rounds[-1][1] and step is plan.steps[-1]
        return step.type != "say" or not self.by_model or is_answer or step.out is not None

    def _is_for_the_model(self, step: Step) -> bool:
        return canonical(step.type) in _FOR_THE_MODEL or self._is_show(step)

    def _is_show(self, step: Step) -> bool:
        """A workspace's own tool named `show` is an ordinary call."""
        return canonical(step.type) == "show" and not self._playback.specs(step.type)

    def _rename(self, top: Step, implied: Mapping[int, str]) -> Step:
        def rename(step: Step) -> Step | None:
            if self._is_for_the_model(step):
                return None
            out = step.out or implied.get(id(step))
            step = with_inputs(step, lambda value, _: map_leaves(value, self._rename_references))
            if isinstance(step, Map):
                step = replace(step, item=self._renamed.get(step.item, step.item))
            return replace(step, out=out and self._renamed.get(out, out))

        step = rewrite(top, rename)
        assert step is not None
        if not self.by_model or top.type == "say" or isinstance(top, If | While):
            return step
        unused = top.out and top.out not in self._bound and top.out not in self._renamed
        name = top.out if top.out and unused else self.names.fresh(top.out or top.type)
        if known_as := top.out or implied.get(id(top)):
            self._renamed[known_as] = name
        return replace(step, out=name)

    def _rename_references(self, leaf: Json) -> Json:
        if not isinstance(leaf, str):
            return leaf
        return REFERENCE.sub(lambda m: f"${m[1]}{self._renamed.get(m[2], m[2])}{m[3]}", leaf)
