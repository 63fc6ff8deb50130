"""Makes one plan of a run's steps, and proves that it would have made the run's calls."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from planner.errors import PlanError, StepError, Stopped
from planner.executor import execute
from planner.names import canonical
from planner.plan import parse_plan
from planner.protocols import Json
from planner.steps import Call, If, Speak, Step, While, walk
from workbench.errors import InputError
from workbench.proposals.save_as.answers import Answer
from workbench.proposals.save_as.literals import Literals, Parameter, Place, residue
from workbench.proposals.save_as.playback import Playback, Rehearsal, Specs
from workbench.proposals.save_as.retracing import Retracing
from workbench.proposals.save_as.rewriting import (
    as_json,
    each_leaf,
    leaves,
    names_read,
    throughout,
    with_inputs,
)
from workbench.proposals.save_as.sources import fields_of
from workbench.runs.records import Run
from workbench.runs.records import StepRecord as Record


@dataclass(frozen=True)
class Routine:
    steps: list[Json]
    parameters: Mapping[str, Parameter]
    tools: list[str]
    caveats: list[str]
    """What a reviewer should know, where the run left room for doubt."""


def generalise(run: Run, records: Sequence[Record], specs: Specs) -> Routine:
    playback = Playback({record.path: record for record in records}, specs)
    retracing = Retracing(run, playback)
    taken = list(retracing.steps())
    steps = [each.step for each in taken]
    tools = list(dict.fromkeys(each.type for each in walk(steps) if isinstance(each, Call)))
    if not steps or not (tools or retracing.authored):
        raise InputError(f"Run {run.id} called no tool that a plan could call again.")
    places = [
        Place(f"Step {number} ({each.step.type})", fields_of(each.seen))
        for number, each in enumerate(taken, 1)
    ]
    drafting = _Drafting(Literals(run.goal, run.request.variables, retracing.names), specs)
    steps = drafting.traced(steps, places)
    if not retracing.authored:
        steps = drafting.answered(steps, places[-1])
    read = names_read(steps)
    parameters = {name: p for name, p in drafting.literals.parameters.items() if name in read}
    source: list[Json] = list(map(as_json, steps))
    try:
        rehearsal = Rehearsal(playback)
        values = {name: each.value for name, each in parameters.items()}
        execute(parse_plan(source), rehearsal, rehearsal, variables=values)
    except (PlanError, StepError, Stopped) as error:
        raise InputError(
            f"Run {run.id} cannot be saved, as a plan of its steps does not repeat it: {error}\n"
            "Write the plan by hand, starting from: workbench new NAME --type plan"
        ) from None
    caveats = [*drafting.literals.caveats, *_costs(tools, specs)]
    return Routine(source, parameters, tools, list(dict.fromkeys(caveats)))


@dataclass(frozen=True)
class _Drafting:
    literals: Literals
    specs: Specs

    def traced(self, steps: Sequence[Step], places: Sequence[Place]) -> list[Step]:
        """Whole values go first, so that a text can use a parameter that a later step names."""
        for sweep in (self._whole, self._within):
            changed = (
                throughout(step, partial(sweep, place=place))
                for step, place in zip(steps, places, strict=True)
            )
            steps = list(filter(None, changed))
        return list(steps)

    def answered(self, steps: list[Step], place: Place) -> list[Step]:
        """Ends on the model's wording if that can be recomputed, else on the results themselves."""
        *earlier, last = steps
        if not any(each.type == "say" for each in walk([last])):
            earlier = steps
        else:
            results = {each.out for each in walk(earlier) if each.out and each.type != "say"}
            answer = Answer(self.literals, place, results).recomputed(last)
            bound = {each.out for each in walk(steps)} | self.literals.parameters.keys()
            if answer and names_read([answer]) <= bound:
                says = (each.value for each in walk([answer]) if isinstance(each, Speak))
                worded = any(re.search(r"\w", residue(str(t))) for v in says for t in leaves(v))
                if place.results and worded:
                    self.literals.caveats.append("The words around the answer's values are fixed.")
                return [*earlier, answer]
            if any(isinstance(each, Call) for each in walk([last])):
                earlier.append(throughout(last, lambda s: None if s.type == "say" else s) or last)
        self.literals.caveats.append(
            "It answers with the results themselves: the model's wording cannot be recomputed."
        )
        ends = self._loose_ends(earlier)
        if not ends:
            return earlier
        value = f"${ends[0]}" if len(ends) == 1 else {name: f"${name}" for name in ends}
        return [*earlier, Speak(type="say", value=value)]

    def _loose_ends(self, steps: Sequence[Step]) -> list[str]:
        """The results that no later step uses. Instructions were for the model to read."""
        read = names_read(steps)
        return [
            step.out
            for step in steps
            if step.out and step.out not in read and not step.continues and step.type != "say"
            if not ((spec := self.specs(step.type)) and spec.type == "instruction")
        ]

    def _whole(self, step: Step, place: Place) -> Step:
        pattern = isinstance(step, If | While) and step.condition.type == "matches_pattern"
        if pattern or step.type == "say":
            return step
        spec = self.specs(step.type) if isinstance(step, Call) else None
        schemas = spec.parameters.get("properties", {}) if spec else {}
        return with_inputs(
            step, lambda v, key: self.literals.whole(v, key, schemas.get(key), place)
        )

    def _within(self, step: Step, place: Place) -> Step:
        if not isinstance(step, Call) and step.type != "ask":
            return step
        before = step.inputs()
        step = with_inputs(
            step, lambda v, key: each_leaf(v, lambda leaf: self.literals.within(leaf, key, place))
        )
        if canonical(step.type) == "bash" and step.inputs() != before:
            self.literals.caveats.append(f"{place.label} puts values, unquoted, into a command.")
        if isinstance(step, Call) and place.results:
            fixed = [key for key, value in step.args.items() if any(map(_is_fixed, leaves(value)))]
            if fixed:
                self.literals.caveats.append(
                    f"{place.label} keeps what the model wrote for {', '.join(fixed)} "
                    "after it had seen earlier results."
                )
        return step


def _is_fixed(leaf: Json) -> bool:
    return bool(re.search(r"\w", residue(leaf))) if isinstance(leaf, str) else leaf is not None


def _costs(tools: Sequence[str], specs: Specs) -> list[str]:
    return [
        f"{name} still calls the model."
        for name in tools
        if (spec := specs(name))
        if "model" in spec.grants()
    ]
