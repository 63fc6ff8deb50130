"""Makes a call with no effect on the world: no network, no model, and scratch work files."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from planner.arguments import check_arguments
from planner.errors import Parked, PlanError, StepError, Stopped
from planner.executor import execute
from planner.names import canonical
from planner.protocols import Json
from workbench.catalog.spec import ToolSpec
from workbench.errors import ToolError, WorkbenchError
from workbench.gates.context import GateContext, Version
from workbench.gates.neighbours import Neighbours, declared_secrets, read_plan
from workbench.gates.running import program_of, scratch
from workbench.gates.sources import files_in, read_words
from workbench.gates.workfiles import WorkFiles, fingerprints, moved
from workbench.runs.secrets import redact, restore
from workbench.sandbox.program import Program

DEEPEST = 8


@dataclass(frozen=True)
class Outcome:
    value: Json = None
    error: str | None = None
    files: Mapping[str, str] = field(default_factory=dict)
    """Fingerprints of the work files afterwards, where a call may write."""
    refused: bool = False
    """It asked for something that replay never gives."""


def offline(subject: GateContext, version: Version) -> Program:
    """Raises WorkbenchError if its packages cannot be had."""
    services, spec = subject.services, version.spec
    assert spec, "only a readable tool can run"
    program = program_of(version, services.environments.prepare(version.folder, spec.dependencies))
    live = services.catalog.get(version.name)
    return replace(
        program,
        permissions=spec.permissions.model_copy(update={"network": False}),
        reviewed=bool(live and live.reviewed and live.digest == version.digest),
    )


@dataclass
class Rehearsal:
    subject: GateContext
    work: WorkFiles
    shared: Path | None
    """One copy of the work files for all calls, when none of them can write."""

    def outcome(self, version: Version, args: Mapping[str, Json]) -> Outcome:
        if self.shared:
            return self._attempt(version, args, self.shared)
        with scratch(self.subject.services) as files:
            self.work.copy_to(files)
            return replace(self._attempt(version, args, files), files=fingerprints(files))

    def _attempt(self, version: Version, args: Mapping[str, Json], files: Path) -> Outcome:
        secrets = self.subject.once(declared_secrets)
        refusals: list[str] = []
        caller = _Caller(self.subject, files, refusals, version)
        value, error = None, None
        try:
            value = caller.run(moved(restore(args, secrets), self.work.root, files))
        except (WorkbenchError, StepError, PlanError, Stopped, Parked) as failure:
            error = str(failure)
        (value, error), _ = redact(moved([value, error], files, self.work.root), secrets)
        return Outcome(value, error, refused=bool(refusals))


class _Caller(Neighbours):
    """Runs one tool, and is the `ctx`, toolbox and journal that the tool sees."""

    def __init__(
        self,
        subject: GateContext,
        files: Path,
        refusals: list[str],
        version: Version,
        depth: int = 0,
    ) -> None:
        super().__init__(subject)
        self._files, self._refusals = files, refusals
        self._version, self._depth = version, depth

    @property
    def _spec(self) -> ToolSpec:
        if not self._version.spec:
            raise ToolError(str(self._version.problem))
        return self._version.spec

    def run(self, given: Mapping[str, Json]) -> Json:
        spec = self._spec
        args = check_arguments(spec.name, spec.parameters, given)
        if spec.type == "instruction":
            file = args.get("file")
            readable = file in files_in(self._version.folder)
            return read_words(self._version.folder / str(file)) if readable else spec.body
        if spec.type == "plan":
            properties = spec.parameters.get("properties", {})
            defaults = {name: schema.get("default") for name, schema in properties.items()}
            return execute(read_plan(self._version.folder), self, self, variables=defaults | args)
        if spec.type != "python":
            return self.complete(spec.body)
        return self.subject.services.sandbox.call(
            offline(self.subject, self._version),
            args,
            files=self._files,
            broker=self,
        )

    def call(self, name: str, args: Mapping[str, Json], path: str = "") -> Json:
        """Another workspace tool is rehearsed in turn. A built-in would act on the real world."""
        declared = map(canonical, self._spec.permissions.tools)
        if self._spec.type == "python" and canonical(name) not in declared:
            raise ToolError(f"{self._spec.name} lacks the permission `tools: [{name}]`.")
        if self._depth == DEEPEST:
            raise self._refusal(f"nest calls more than {DEEPEST} deep")
        tool = self.subject.services.catalog.get(name)
        if not (tool and tool.source == "workspace" and tool.state == "live" and tool.digest):
            raise self._refusal(f"call {name}")
        folder = self.subject.services.catalog.snapshot(tool)
        called = Version(tool.name, tool.digest, folder, tool.spec)
        if canonical(name) == canonical(self._version.name):
            called = self._version
        return _Caller(self.subject, self._files, self._refusals, called, self._depth + 1).run(args)

    def complete(self, prompt: str, system: str | None = None) -> str:
        raise self._refusal("call the model")

    def ask(self, question: str, path: str) -> str:
        raise self._refusal("ask a person")

    def _refusal(self, action: str) -> ToolError:
        self._refusals.append(action)
        return ToolError(f"Replay does not {action}.")

    def once(self, path: str, kind: str, compute: Callable[[], Json]) -> Json:
        return compute()

    def record(self, path: str, step: str, value: Json = None, error: str | None = None) -> None:
        """A rehearsal is not journalled."""
