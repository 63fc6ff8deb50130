"""The other tools that a proposal calls, and the secrets that they and it may see."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from planner.errors import PlanError, StepError
from planner.names import canonical, did_you_mean
from planner.plan import Plan, parse_plan
from planner.protocols import Briefing, Json, ToolInfo
from workbench.catalog.spec import ToolSpec
from workbench.errors import InputError
from workbench.gates.context import GateContext
from workbench.workspace.loading.json import read_json


def staged_specs(subject: GateContext) -> Sequence[ToolSpec]:
    return subject.staged()


def find_spec(subject: GateContext, name: str) -> ToolSpec | None:
    """The tool that a call to `name` would reach once this proposal is live."""
    if canonical(name) == canonical(subject.new.name):
        return subject.new.spec
    if (tool := subject.services.catalog.get(name)) and tool.spec:
        return tool.spec
    staged = subject.once(staged_specs)
    return next((spec for spec in staged if canonical(spec.name) == canonical(name)), None)


def declared_secrets(subject: GateContext) -> dict[str, str]:
    """The values of the variables that either version, or a tool that it calls, may see."""
    specs = [version.spec for version in (subject.new, subject.old) if version and version.spec]
    specs += subject.once(reached).values()
    variables = subject.services.sandbox.variables()
    names = {name for spec in specs for name in spec.permissions.env}
    return {name: variables[name] for name in names if variables.get(name)}


def reached(subject: GateContext) -> dict[str, ToolSpec]:
    """Every known tool that the proposal calls, directly or not."""
    found: dict[str, ToolSpec] = {}
    queue = called_by(subject.new.spec, subject.new.folder) if subject.new.spec else []
    for name in queue:
        if (spec := find_spec(subject, name)) and spec.name not in found:
            found[spec.name] = spec
            queue += called_by(spec, _folder_of(subject, spec))
    return found


def read_plan(folder: Path) -> Plan:
    return parse_plan(read_json(folder / "plan.json"))


def called_by(spec: ToolSpec, folder: Path) -> list[str]:
    try:
        steps = read_plan(folder).tool_names() if spec.type == "plan" else set()
    except (InputError, PlanError):
        steps = set()
    return sorted({*spec.permissions.tools, *steps})


def _folder_of(subject: GateContext, spec: ToolSpec) -> Path:
    tool = subject.services.catalog.get(spec.name)
    if spec is subject.new.spec:
        return subject.new.folder
    return tool.folder if tool and tool.folder else subject.services.workspace.staging / spec.name


class Neighbours:
    """The toolbox that a proposed plan is checked against. It describes tools and calls none."""

    def __init__(self, subject: GateContext) -> None:
        self.subject = subject

    def describe(self, name: str) -> ToolInfo:
        if not (spec := find_spec(self.subject, name)):
            known = (tool.name for tool in self.subject.services.catalog.tools())
            raise StepError(f"No live or staged tool is named {name}.{did_you_mean(name, known)}")
        creates_tool = canonical(name) == "create-tool"
        return ToolInfo(spec.name, spec.description, spec.parameters, creates_tool=creates_tool)

    def briefing(self, goal: str) -> Briefing:
        return Briefing(())

    def call(self, name: str, args: Mapping[str, Json], path: str) -> Json:
        raise StepError(f"A gate does not call {name}.")

    def ask(self, question: str, path: str) -> str:
        raise StepError("A gate does not ask a person.")
