"""Answers a plan's calls from a run's records, so that the real executor can walk it again."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Literal

from planner.arguments import check_arguments
from planner.errors import StepError, Stopped
from planner.names import canonical
from planner.protocols import Briefing, Json, ToolInfo
from workbench.catalog.spec import ToolSpec
from workbench.runs.records import StepRecord as Record

Specs = Callable[[str], ToolSpec | None]


class Playback:
    """The planner's Toolbox and Journal. It calls nothing and stores nothing."""

    def __init__(self, records: Mapping[str, Record], specs: Specs) -> None:
        self.records, self.specs = records, specs
        self.played: dict[str, list[Record]] = defaultdict(list)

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
        return _outcome(record)

    def ask(self, question: str, path: str) -> str:
        return str(self.call("ask", {}, path))

    def once(self, path: str, kind: Literal["reply", "check"], compute: Callable[[], Json]) -> Json:
        return compute()

    def record(self, path: str, step: str, value: Json = None, error: str | None = None) -> None:
        pass


class Rehearsal(Playback):
    """Answers only calls that the run really made, wherever they now stand in the plan."""

    def __init__(self, first: Playback) -> None:
        super().__init__(first.records, first.specs)
        self.played = first.played

    def call(self, name: str, args: Mapping[str, Json], path: str) -> Json:
        given = check_arguments(name, self.describe(name).parameters, args)
        made = self.played[canonical(name)]
        for record in made:
            if record.args == given:
                made.remove(record)
                return _outcome(record)
        raise Stopped(f"it would call {name} with other arguments than the run did.")

    def ask(self, question: str, path: str) -> str:
        if not self.played["ask"]:
            raise Stopped("it would ask a question that the run did not.")
        return str(self.played["ask"].pop(0).value)


def _outcome(record: Record) -> Json:
    if record.state == "failed":
        raise StepError(record.error)
    return record.value
