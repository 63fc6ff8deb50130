"""Follows outside data through a plan's variables, so that prompts can mark it."""

from collections.abc import Callable, Sequence

from planner.references import references
from planner.steps import Call, Map, Step, walk


class Taint:
    """Errs toward marking: a variable that has once held outside data stays marked."""

    def __init__(self) -> None:
        self.variables: set[str] = set()

    def spread(
        self, steps: Sequence[Step], untrusted: Callable[[str], bool]
    ) -> Callable[[Step], bool]:
        """Marks what `steps` may set, and gives a test of whether a step's result is marked."""

        def marked(step: Step) -> bool:
            return any(
                (isinstance(each, Call) and untrusted(each.type))
                or not self.variables.isdisjoint(references(each.inputs(), self.variables))
                for each in walk([step])
            )

        # A loop carries a value back to an earlier step, hence the repetition.
        known = -1
        while known != len(self.variables):
            known = len(self.variables)
            for step in filter(marked, walk(steps)):
                self.variables.update([step.out] if step.out else [])
                self.variables.update([step.item] if isinstance(step, Map) else [])
        return marked
