"""Runs a plan's steps. The same plan and results always give the same paths."""

import contextvars
import itertools
import threading
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from planner.arguments import brief, check_arguments
from planner.check import check_plan, fallback_step
from planner.errors import GaveUp, Parked, PlanError, StepError, Stopped
from planner.names import FALLBACK_STEPS
from planner.plan import Plan
from planner.protocols import Journal, Json, Toolbox
from planner.references import as_text, resolve
from planner.steps import Call, If, Map, Speak, Step, While


@dataclass(frozen=True)
class Limits:
    max_steps: int = 100_000
    """Steps run, each pass through a loop counted."""
    max_rounds: int = 30
    """Rounds of steps for one goal."""
    max_tool_rounds: int | None = None
    """Rounds that call tools. After them the model can still answer."""
    max_retries: int = 3
    """Replies in a row that are refused, or that only repeat earlier ones."""
    max_iterations: int = 100
    """Passes of a `while` that sets no bound of its own."""
    max_parallel: int = 8
    """Items of a `map` in flight at once."""


DEFAULT_LIMITS = Limits()


@dataclass(frozen=True)
class Outcome:
    step: Step
    value: Json = None
    error: str | None = None


class Excerpt(str):
    """The value of a `show` step: a text from `offset` on."""

    offset: int

    def __new__(cls, text: str, offset: int = 0) -> "Excerpt":
        excerpt = super().__new__(cls, text[offset:])
        excerpt.offset = offset
        return excerpt


@dataclass
class Frame:
    """What a sequence of steps works on. Each item of a parallel `map` has its own."""

    variables: dict[str, Json]
    names: frozenset[str]
    """Every name that counts as a reference inside text."""
    width: int
    said: list[Json] = field(default_factory=list)
    outcomes: list[Outcome] = field(default_factory=list)


def execute(
    plan: Plan,
    toolbox: Toolbox,
    journal: Journal,
    *,
    variables: Mapping[str, Json] | None = None,
    limits: Limits = DEFAULT_LIMITS,
    path: str = "",
) -> Json:
    """Checks and runs a plan and gives its answer. Raises any of `planner.errors`."""
    executor = Executor(toolbox, journal, limits)
    frame = executor.frame(plan, dict(variables or {}))

    def check() -> Json:
        try:
            check_plan(plan, toolbox, frame.variables)
        except PlanError as error:
            return {"error": str(error)}
        return {"error": None}

    if error := journal.once(below(path, "check"), "check", check)["error"]:
        raise PlanError(error)
    value = executor.run(plan.steps, frame, path)
    return frame.said[-1] if frame.said else value


def below(path: str, name: object) -> str:
    return f"{path.rstrip('/')}/{name}" if path else str(name)


class Executor:
    def __init__(self, toolbox: Toolbox, journal: Journal, limits: Limits) -> None:
        self._toolbox = toolbox
        self._journal = journal
        self._limits = limits
        self._count = itertools.count(1)

    def frame(self, plan: Plan, variables: dict[str, Json]) -> Frame:
        return Frame(variables, plan.variables.union(variables), self._limits.max_parallel)

    def run(self, steps: Sequence[Step], frame: Frame, path: str) -> Json:
        """The last step's value."""
        value = None
        prefix = below(path, "")
        for index, step in enumerate(steps):
            self._spend()
            try:
                value = self._step(step, frame, f"{prefix}{index}")
            except StepError as error:
                frame.outcomes.append(Outcome(step, error=str(error)))
                # An older value left in `out` would read as this step's success.
                frame.variables.pop(step.out or "", None)
                if not step.continues:
                    raise
                value = None
            else:
                frame.outcomes.append(Outcome(step, value))
                if step.out:
                    frame.variables[step.out] = value
        return value

    def _spend(self) -> None:
        if next(self._count) > self._limits.max_steps:
            raise Stopped(f"Stopped at the limit of {self._limits.max_steps:,} steps.")

    def _step(self, step: Step, frame: Frame, path: str) -> Json:
        if isinstance(step, If):
            if self._holds(step, frame, path):
                return self.run(step.then, frame, f"{path}/then")
            return self.run(step.otherwise, frame, f"{path}/else")
        if isinstance(step, While):
            return self._while(step, frame, path)
        try:
            inputs = resolve(step.inputs(), frame.variables, frame.names)
        except StepError as error:
            raise self._refuse(step, path, error) from None
        if isinstance(step, Call):
            if kind := fallback_step(step.type, self._toolbox):
                return self._fallback(kind, step, inputs, path)
            return self._toolbox.call(step.type, inputs, path)
        if isinstance(step, Map):
            return self._map(step, inputs, frame, path)
        assert isinstance(step, Speak)
        if step.type == "ask":
            return self._toolbox.ask(as_text(inputs), path)
        self._journal.record(path, "say", inputs)
        frame.said.append(inputs)
        return inputs

    def _fallback(self, kind: str, step: Step, inputs: Json, path: str) -> Json:
        try:
            args = check_arguments(kind, FALLBACK_STEPS[kind], inputs)
        except StepError as error:
            raise self._refuse(step, path, error) from None
        if kind == "fail":
            reason = args["value"].strip() or "The goal was given up, with no reason."
            self._journal.record(path, kind, error=reason)
            raise GaveUp(reason)
        excerpt = Excerpt(as_text(args["value"]), args.get("offset", 0))
        # The journal already holds the value, which may be large.
        self._journal.record(path, kind, f"{len(excerpt):,} characters, from {excerpt.offset:,}")
        return excerpt

    def _refuse(self, step: Step, path: str, problem: object) -> StepError:
        """Journals a failure that the toolbox never saw."""
        self._journal.record(path, step.type, error=str(problem))
        return StepError(str(problem))

    def _holds(self, step: If | While, frame: Frame, path: str) -> bool:
        try:
            return step.condition.holds(frame.variables, frame.names)
        except StepError as error:
            raise self._refuse(step, path, error) from None

    def _while(self, step: While, frame: Frame, path: str) -> Json:
        bound = step.max_iterations or self._limits.max_iterations
        value, passes = None, 0
        while self._holds(step, frame, path):
            if passes == bound:
                problem = f"The while loop had not ended after {bound} passes (max_iterations)."
                raise self._refuse(step, path, problem)
            if not step.body:
                self._spend()
            value = self.run(step.body, frame, f"{path}/body.{passes}")
            passes += 1
        return value

    def _map(self, step: Map, items: Json, frame: Frame, path: str) -> list[Json]:
        if not isinstance(items, list):
            raise self._refuse(step, path, f"map needs a list, but its target is {brief(items)}.")
        variables, first = frame.variables, len(frame.outcomes)
        hidden = {step.item: variables[step.item]} if step.item in variables else {}
        try:
            if step.parallel and items:
                return self._parallel(step, items, frame, path)
            values = []
            for index, item in enumerate(items):
                variables[step.item] = item
                values.append(self.run(step.body, frame, f"{path}/body.{index}"))
            return values
        finally:
            variables.pop(step.item, None)
            variables.update(hidden)
            # The map's own value stands for the successes of its items.
            frame.outcomes[first:] = [each for each in frame.outcomes[first:] if each.error]

    def _parallel(self, step: Map, items: list[Json], frame: Frame, path: str) -> list[Json]:
        """A failed or parked item lets the others finish, so timing never decides what ran."""
        wanted = frame.width if step.parallel is True else step.parallel
        width = min(wanted, frame.width, len(items))
        inner = replace(frame, width=max(1, frame.width // width))
        frames = [
            replace(inner, variables={**frame.variables, step.item: item}, said=[], outcomes=[])
            for item in items
        ]
        values: list[Json] = [None] * len(items)
        errors: dict[int, BaseException] = {}
        stop = threading.Event()

        def work(indexes: Iterator[int]) -> None:
            while not stop.is_set() and (index := next(indexes, None)) is not None:
                try:
                    values[index] = self.run(step.body, frames[index], f"{path}/body.{index}")
                except BaseException as error:
                    errors[index] = error
                    if not isinstance(error, StepError | Parked):
                        stop.set()

        indexes = iter(range(len(items)))
        threads = [
            threading.Thread(
                target=contextvars.copy_context().run, args=(work, indexes), daemon=True
            )
            for _ in range(width)
        ]
        try:
            for thread in threads:
                thread.start()
            for thread in threads:
                thread.join()
        finally:
            stop.set()
        _merge(frames, frame)
        if errors:
            raise errors[min(errors, key=lambda index: (_mildness(errors[index]), index))]
        return values


def _merge(frames: Sequence[Frame], into: Frame) -> None:
    """Leaves `into` as if the items had run in order."""
    for frame in frames:
        into.said += frame.said
        into.outcomes += frame.outcomes
        for name in {outcome.step.out for outcome in frame.outcomes if outcome.step.out}:
            if name in frame.variables:
                into.variables[name] = frame.variables[name]
            else:
                into.variables.pop(name, None)


def _mildness(error: BaseException) -> int:
    """`on_error` may swallow a StepError, so it must never hide a stop or a wait."""
    return 2 if isinstance(error, StepError) else 1 if isinstance(error, Parked) else 0
