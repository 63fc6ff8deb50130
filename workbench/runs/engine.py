"""The one call path: resolve, allow, validate, park, dispatch, journal."""

import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace

from planner.arguments import check_arguments
from planner.errors import Parked, PlanError, StepError, Stopped
from planner.names import CONTROL_STEPS, canonical, did_you_mean
from planner.protocols import Json
from workbench.catalog.skill import read_spec
from workbench.catalog.spec import Tool, ToolSpec
from workbench.errors import ToolError, WorkbenchError
from workbench.runs.dispatch import dispatch
from workbench.runs.records import StepRecord
from workbench.runs.resources import Resources
from workbench.runs.scope import MAX_DEPTH, Scope
from workbench.runs.secrets import lacks
from workbench.workspace.database import DatabaseError
from workbench.workspace.loading.json import why_not_json


class Engine:
    def __init__(self, resources: Resources) -> None:
        self.resources = resources
        self._learning = threading.Lock()

    def call(self, name: str, args: Mapping[str, Json], scope: Scope) -> Json:
        """The call's value, from the journal if it has one. Raises ToolError, Parked or Stopped."""
        past = scope.run.recall(scope.path)
        if past and past.state != "entered":
            return self._recalled(past)
        scope.check()
        try:
            tool = self._as_begun(self.resolve(name, scope), past)
            assert tool.spec is not None
            self._learn_secrets(tool.spec.permissions.env, scope)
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

    def resolve(self, name: str, scope: Scope) -> Tool:
        """The live tool. Raises Parked if it is only staged."""
        found = self.find(name, scope)
        if isinstance(found, ToolSpec):
            raise Parked("review", found.name, scope.path)
        return found

    def find(self, name: str, scope: Scope) -> Tool | ToolSpec:
        """The live tool, else the spec of the staged one. ToolError says why there is neither."""
        catalog = self.resources.catalog
        tool = catalog.get(name)
        if not self.allows(tool.name if tool else name, scope) and tool:
            raise self._not_allowed(tool.name, scope)
        if tool and tool.state == "live":
            return tool
        if staged := self.resources.staging.staged_spec(name):
            if not self.allows(name, scope):
                raise self._not_allowed(staged.name, scope)
            return staged
        # A promotion may have landed between the two looks.
        if (tool := catalog.get(name)) and tool.state == "live":
            return self.find(name, scope)
        if tool:
            raise ToolError(f"The tool '{tool.name}' is {tool.state}: {tool.problem}")
        if (reason := self.resources.staging.rejection(name)) is not None:
            raise ToolError(f"The reviewer rejected '{name}': {reason}")
        if catalog.reserved(name) and canonical(name) not in CONTROL_STEPS:
            raise ToolError(f"The built-in tool '{name}' is switched off in workbench.yaml.")
        listed = catalog.tools()
        for each in listed:
            # An MCP server that is down is one entry, whose name begins those of its tools.
            down = each.source == "mcp" and each.problem
            if down and canonical(name).startswith(f"{canonical(each.name)}-"):
                raise ToolError(f"'{name}' cannot be called: {each.problem}")
        known = [each.name for each in listed if self.allows(each.name, scope)]
        raise ToolError(f"There is no tool '{name}'.{did_you_mean(name, known)}")

    def allows(self, name: str, scope: Scope) -> bool:
        name = canonical(name)
        if scope.sub_agent and name in self.resources.library.delegating:
            return False
        return scope.allowed is None or name in scope.allowed

    def recall_secrets(self, scope: Scope) -> None:
        """For a resumed run, which does not call again the tools that declared them."""
        names = scope.run.notes("secret")
        self._learn_secrets(names, scope)
        for name in names:
            if name not in scope.run.secrets and any(
                lacks(step.value, name) for step in scope.run.records()
            ):
                raise ToolError(
                    f"An earlier result holds the value of {name}, which is never stored and is "
                    f"not set here. Set it, then run: workbench resume {scope.run.id} --retry"
                )

    def _not_allowed(self, name: str, scope: Scope) -> ToolError:
        if scope.allowed is None or canonical(name) in scope.allowed:
            return ToolError(
                f"'{name}' is not allowed: a sub-agent cannot start agents of its own."
            )
        tools = {key: self.resources.catalog.get(key, remote=False) for key in scope.allowed}
        allowed = ", ".join(sorted(it.name if it else key for key, it in tools.items())) or "none"
        return ToolError(f"'{name}' is not allowed here. The allowlist holds: {allowed}.")

    def _recalled(self, past: StepRecord) -> Json:
        if past.state == "started":
            raise Parked("interrupted", past.type, past.path)
        if past.state == "failed":
            raise ToolError(past.error)
        return past.value

    def _as_begun(self, tool: Tool, past: StepRecord | None) -> Tool:
        """A plan that was under way carries on as it was, or its paths would mean other steps."""
        snapshots = self.resources.snapshots
        if not past or not past.digest or past.digest == tool.digest or tool.source != "workspace":
            return tool
        if not snapshots.has(past.digest):
            raise ToolError(f"The version of '{tool.name}' that this call began with is gone.")
        spec = read_spec(snapshots.path(past.digest), tool.name)
        if spec.type != "plan":
            return tool
        return replace(tool, type="plan", spec=spec, parameters=spec.parameters, digest=past.digest)

    def _learn_secrets(self, names: Sequence[str], scope: Scope) -> None:
        if names:
            variables = self.resources.variables()
            declared = {name: variables[name] for name in names if name in variables}
            for name in declared:
                scope.run.note("secret", name, name)
            # Replaced and never changed, since other threads read it as they store steps.
            with self._learning:
                scope.run.secrets = {**scope.run.secrets, **declared}

    def _run(self, tool: Tool, args: dict[str, Json], scope: Scope) -> Json:
        repeatable = tool.type in ("instruction", "prompt", "plan") or (
            canonical(tool.name) in self.resources.library.resumable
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
            value = dispatch(tool, args, self.resources.context(scope))
        except (Parked, DatabaseError):
            raise
        except (WorkbenchError, StepError, PlanError, Stopped) as error:
            # A worker that was ended from outside reports that, and not the reason for it.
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
        self.resources.calls.add(step, scope.run.id, scope.run.secrets)
