"""The steps of a plan, once read."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from planner.conditions import Condition
from planner.protocols import Json


@dataclass(frozen=True, kw_only=True)
class Step:
    type: str
    """The tool as the plan spells it, or the name of the control step."""
    out: str | None = None
    continues: bool = False
    """The plan goes on if this step fails."""

    def inputs(self) -> Json:
        """The values of this step, apart from its blocks, that may hold references."""
        raise NotImplementedError

    def blocks(self) -> Sequence[Sequence["Step"]]:
        return ()


@dataclass(frozen=True, kw_only=True)
class Call(Step):
    args: dict[str, Json]

    def inputs(self) -> Json:
        return self.args


@dataclass(frozen=True, kw_only=True)
class Speak(Step):
    """A `say` or an `ask`."""

    value: Json

    def inputs(self) -> Json:
        return self.value


@dataclass(frozen=True, kw_only=True)
class If(Step):
    condition: Condition
    then: Sequence[Step]
    otherwise: Sequence[Step]

    def inputs(self) -> Json:
        return [self.condition.target, self.condition.value]

    def blocks(self) -> Sequence[Sequence[Step]]:
        return self.then, self.otherwise


@dataclass(frozen=True, kw_only=True)
class While(Step):
    condition: Condition
    body: Sequence[Step]
    max_iterations: int | None

    def inputs(self) -> Json:
        return [self.condition.target, self.condition.value]

    def blocks(self) -> Sequence[Sequence[Step]]:
        return (self.body,)


@dataclass(frozen=True, kw_only=True)
class Map(Step):
    target: Json
    item: str
    body: Sequence[Step]
    parallel: bool | int
    """True for as many items at once as the limits allow."""

    def inputs(self) -> Json:
        return self.target

    def blocks(self) -> Sequence[Sequence[Step]]:
        return (self.body,)


def walk(steps: Sequence[Step]) -> Iterator[Step]:
    """Every step, nested ones included, in the order in which they are written."""
    for step in steps:
        yield step
        for block in step.blocks():
            yield from walk(block)
