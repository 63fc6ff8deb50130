"""Lists and runs the built-in tools. A tool's code is imported when it is first called."""

import functools
import inspect
import runpy
from collections.abc import Callable, Mapping
from dataclasses import replace

from planner.errors import Parked, PlanError, StepError, Stopped
from planner.names import canonical
from planner.protocols import Json
from workbench.builtins.registry import BUILTINS, SERVICES, BuiltinTraits
from workbench.catalog.builtins import Builtin
from workbench.catalog.spec import ToolSpec
from workbench.errors import ToolError, WorkbenchError
from workbench.runs.context import CallContext
from workbench.workspace.paths import BUILTIN_TOOLS
from workbench.workspace.settings.schema import Settings


class BuiltinLibrary:
    resumable = frozenset(canonical(each.name) for each in BUILTINS if each.resumable)
    untrusted = frozenset(canonical(each.name) for each in BUILTINS if each.untrusted)
    delegating = frozenset(canonical(each.name) for each in BUILTINS if each.delegating)

    def __init__(self, settings: Settings, service: Callable[[str], object]) -> None:
        """`service` gives each of `SERVICES` by its name."""
        self._settings, self._service = settings, service

    def builtins(self) -> list[Builtin]:
        return [
            Builtin(
                each.name,
                each.group,
                enabled=self.is_enabled(each.switch),
                aliases=each.aliases,
                always=each.always,
                powers=(each.power,) if each.power else (),
                adjust=functools.partial(self._adjust, each),
            )
            for each in BUILTINS
        ]

    def is_enabled(self, switch: str | None) -> bool:
        settings = self._settings
        return settings.builtins and (not switch or getattr(settings.capabilities, switch).enabled)

    def run(self, name: str, args: Mapping[str, Json], ctx: CallContext) -> Json:
        function = _load(name)
        # The schema of a tool that takes **options lets any name through.
        if reserved := args.keys() & _keyword_only(function):
            raise ToolError(f"{name} has no parameter '{min(reserved)}'.")
        try:
            return function(**args, **self._dependencies(function, ctx))
        except (WorkbenchError, StepError, PlanError, Parked, Stopped):
            raise
        except Exception as error:
            raise ToolError(f"{name} failed: {type(error).__name__}: {error}") from error

    def _adjust(self, traits: BuiltinTraits, spec: ToolSpec) -> ToolSpec:
        spec = hide_services(spec)
        return traits.adjust(spec, **self._dependencies(traits.adjust)) if traits.adjust else spec

    def _dependencies(
        self, function: Callable[..., object], ctx: CallContext | None = None
    ) -> dict[str, object]:
        names = _keyword_only(function)
        return {name: ctx if name == "ctx" else self._service(name) for name in names}


def hide_services(spec: ToolSpec) -> ToolSpec:
    """A built-in's spec with only the parameters that a caller passes."""
    schema = spec.parameters
    properties = {name: each for name, each in schema["properties"].items() if name not in SERVICES}
    required = [name for name in schema["required"] if name not in SERVICES]
    return replace(spec, parameters={**schema, "properties": properties, "required": required})


@functools.cache
def _load(name: str) -> Callable[..., Json]:
    function: Callable[..., Json] = runpy.run_path(str(BUILTIN_TOOLS / name / "tool.py"))["tool"]
    return function


@functools.cache
def _keyword_only(function: Callable[..., object]) -> tuple[str, ...]:
    parameters = inspect.signature(function).parameters.values()
    return tuple(each.name for each in parameters if each.kind is each.KEYWORD_ONLY)
