"""The one call path: resolve, allow, validate, park, dispatch, journal."""

import threading
import time
from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import replace
from typing import TYPE_CHECKING, Protocol

from planner.arguments import check_arguments
from planner.errors import Parked, PlanError, StepError, Stopped
from planner.names import canonical
from planner.protocols import Json
from workbench.catalog.skill import read_spec
from workbench.catalog.spec import Tool
from workbench.errors import ToolError, WorkbenchError
from workbench.runs.lookup import ToolLookup
from workbench.runs.records import StepRecord
from workbench.runs.scope import MAX_DEPTH, Scope
from workbench.runs.secrets import has_marker
from workbench.workspace.database import DatabaseError
from workbench.workspace.loading.json import why_not_json

if TYPE_CHECKING:
    from workbench.catalog.snapshots import Snapshots
    from workbench.runs.calls import CallLog


class Dispatch(Protocol):
    """Runs a tool. The tool may call others, which is why the engine is handed this."""

    def __call__(self, tool: Tool, args: Mapping[str, Json], scope: Scope, /) -> Json: ...


class Engine:
    def __init__(
        self,
        lookup: ToolLookup,
        dispatch: Dispatch,
        snapshots: "Snapshots",
        calls: "CallLog",
        variables: Callable[[], Mapping[str, str]],
        resumable: Set[str],
    ) -> None:
        """`resumable` names the built-ins that may be entered again after a restart."""
        self._lookup, self._dispatch, self._snapshots = lookup, dispatch, snapshots
        self._calls, self._variables, self._resumable = calls, variables, resumable
        self._secrets_lock = threading.Lock()

    def call(self, name: str, args: Mapping[str, Json], scope: Scope) -> Json:
        """The call's value, from the journal if it has one. Raises ToolError, Parked or Stopped."""
        past = scope.run.recall(scope.path)
        if past and past.state != "entered":
            return self._recorded_result(past)
        scope.check()
        try:
            tool = self._original_version(self._lookup.resolve(name, scope), past)
            assert tool.spec is not None
            self._track_secrets(tool.spec.permissions.env, scope)
            if scope.depth > MAX_DEPTH:
                raise ToolError(f"Calls are nested over {MAX_DEPTH} deep at '{tool.name}'.")
            if fault := why_not_json(dict(args)):
                raise ToolError(f"The arguments of {tool.name} are not JSON: {fault}")
            checked = check_arguments(tool.name, tool.parameters, args)
        except StepError as error:
            scope.run.write(
                StepRecord(scope.path, "call", name, "failed", dict(args), error=str(error))
            )
            raise ToolError(str(error)) from None
        return self._run(tool, checked, scope)

    def recall_secrets(self, scope: Scope) -> None:
        """Loads the secrets of a resumed run, which skips the calls that declared them."""
        names = scope.run.notes("secret")
        self._track_secrets(names, scope)
        for name in names:
            if name not in scope.run.secrets and any(
                has_marker(step.value, name) for step in scope.run.records()
            ):
                raise ToolError(
                    f"An earlier result holds the value of {name}, which is never stored and is "
                    f"not set here. Set it, then run: workbench resume {scope.run.id} --retry"
                )

    def _recorded_result(self, past: StepRecord) -> Json:
        if past.state == "started":
            raise Parked("interrupted", past.type, past.path)
        if past.state == "failed":
            raise ToolError(past.error)
        return past.value

    def _original_version(self, tool: Tool, past: StepRecord | None) -> Tool:
        """A resumed plan keeps the version that it began with, so that its paths still match."""
        snapshots = self._snapshots
        if not past or not past.digest or past.digest == tool.digest or tool.source != "workspace":
            return tool
        if not snapshots.has(past.digest):
            raise ToolError(f"The version of '{tool.name}' that this call began with is gone.")
        spec = read_spec(snapshots.path(past.digest), tool.name)
        if spec.type != "plan":
            return tool
        return replace(tool, type="plan", spec=spec, parameters=spec.parameters, digest=past.digest)

    def _track_secrets(self, names: Sequence[str], scope: Scope) -> None:
        if names:
            variables = self._variables()
            declared = {name: variables[name] for name in names if name in variables}
            for name in declared:
                scope.run.note("secret", name, name)
            # Replaced, not mutated: other threads read it while they store steps.
            with self._secrets_lock:
                scope.run.secrets = {**scope.run.secrets, **declared}

    def _run(self, tool: Tool, args: dict[str, Json], scope: Scope) -> Json:
        repeatable = tool.type in ("instruction", "prompt", "plan") or (
            canonical(tool.name) in self._resumable
        )
        step = StepRecord(
            scope.path,
            "call",
            tool.name,
            "entered" if repeatable else "started",
            args,
            digest=tool.digest,
        )
        scope.run.write(step)
        began = time.perf_counter()
        try:
            value = self._dispatch(tool, args, scope)
        except (Parked, DatabaseError):
            raise
        except (WorkbenchError, StepError, PlanError, Stopped) as error:
            # A killed worker only knows that it was killed. The scope knows why.
            cause: Exception = error
            try:
                scope.check()
            except Stopped as stopped:
                cause = stopped
            self._finish(replace(step, state="failed", error=str(cause)), began, scope)
            if isinstance(cause, Stopped | ToolError):
                raise cause from None
            raise ToolError(str(cause)) from cause
        self._finish(replace(step, state="done", value=value), began, scope)
        return value

    def _finish(self, step: StepRecord, began: float, scope: Scope) -> None:
        step = replace(step, seconds=time.perf_counter() - began)
        scope.run.write(step)
        self._calls.add(step, scope.run.id, scope.run.secrets)
