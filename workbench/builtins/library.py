"""Lists and runs the tools that live in this process. A group is imported when first used."""

import functools
import inspect
import runpy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from planner.errors import Parked, PlanError, StepError, Stopped
from planner.names import canonical
from planner.protocols import Json, Passage
from workbench.builtins import registry
from workbench.catalog.builtins import Builtin
from workbench.catalog.spec import Tool, ToolSpec
from workbench.errors import ToolError, WorkbenchError
from workbench.runs.context import CallContext
from workbench.runs.profiles import profile_names
from workbench.runs.records import Run
from workbench.runs.scope import Scope
from workbench.wiring import Parts
from workbench.workspace.paths import BUILTIN_TOOLS

if TYPE_CHECKING:
    from workbench.builtins.mcp_client.tools import RemoteTools


def _names(listed: str) -> frozenset[str]:
    return frozenset(map(canonical, listed.split()))


class BuiltinLibrary:
    resumable = _names(registry.RESUMABLE)
    untrusted = _names(registry.UNTRUSTED)
    delegating = _names(registry.DELEGATING)

    def __init__(self, parts: Parts) -> None:
        self._parts = parts

    def builtins(self) -> Sequence[Builtin]:
        adjustments = {
            "bash": self._with_network,
            "delegate": self._with_profiles,
            "query_knowledge_base": self._with_contents,
            "web_fetch": _with_target,
        }
        return [
            Builtin(
                name,
                group.budget,
                enabled=self._enabled(group.switch),
                aliases=registry.ALIASES.get(name, ()),
                always=name in registry.ALWAYS_OFFERED.split(),
                powers=tuple(key for key, who in registry.POWERS.items() if name in who.split()),
                adjust=adjustments.get(name),
            )
            for group in registry.GROUPS
            for name in group.tools.split()
        ]

    def remotes(self) -> Sequence[Tool]:
        return self._remote().tools() if self._parts.settings.mcp_servers else ()

    def run(self, tool: Tool, args: Mapping[str, Json], ctx: CallContext) -> Json:
        if tool.source == "mcp":
            return self._remote().call(tool, args, ctx)
        function, takes_ctx = _load(tool.name)
        try:
            return function(**args, ctx=ctx) if takes_ctx else function(**args)
        except (WorkbenchError, StepError, PlanError, Parked, Stopped):
            raise
        except Exception as error:
            raise ToolError(f"{tool.name} failed: {type(error).__name__}: {error}") from error

    def carrying_on(self, run: Run, tasks: Sequence[str]) -> None:
        from workbench.background.tasks import Tasks

        self._parts.service(Tasks).carrying_on(run, tasks)

    def passages(self, scope: Scope) -> tuple[list[Passage], list[Passage]]:
        if not self._enabled("memory"):
            return [], []
        from workbench.builtins.memory.prompt import passages

        return passages(self._parts, scope)

    def _remote(self) -> "RemoteTools":
        from workbench.builtins.mcp_client.tools import RemoteTools

        return self._parts.service(RemoteTools)

    def _enabled(self, switch: str | None) -> bool:
        settings = self._parts.settings
        return settings.builtins and (not switch or getattr(settings.capabilities, switch).enabled)

    def _with_network(self, spec: ToolSpec) -> ToolSpec:
        network = {"network": self._parts.settings.capabilities.files.network}
        return replace(spec, permissions=spec.permissions.model_copy(update=network))

    def _with_profiles(self, spec: ToolSpec) -> ToolSpec:
        """A model cannot read the settings."""
        names = ", ".join(profile_names(self._parts.settings))
        properties = dict(spec.parameters["properties"])
        properties["profile"] = {**properties["profile"], "description": f"One of: {names}."}
        return replace(spec, parameters={**spec.parameters, "properties": properties})

    def _with_contents(self, spec: ToolSpec) -> ToolSpec:
        from workbench.builtins.knowledge.status import with_contents

        return with_contents(self._parts, spec)


def _with_target(spec: ToolSpec) -> ToolSpec:
    """Plans written for `fetch-text` pass the URL as the step's target."""
    aliases = {"target": "url", "value": "url"}
    return replace(spec, parameters={**spec.parameters, "x-aliases": aliases})


@functools.cache
def _load(name: str) -> tuple[Callable[..., Json], bool]:
    function = runpy.run_path(str(BUILTIN_TOOLS / name / "tool.py"))["tool"]
    return function, "ctx" in inspect.signature(function).parameters
