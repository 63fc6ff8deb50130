"""Turns a profile from the settings into an allowlist and hook calls."""

import difflib
import re
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

from planner.arguments import UNKNOWN, check_arguments
from planner.errors import StepError
from planner.names import canonical, did_you_mean
from planner.protocols import Json, Prompts
from workbench.errors import InputError
from workbench.runs.engine import ToolLookup
from workbench.workspace.formats.json import map_leaves
from workbench.workspace.settings.schema import Hook, Profile, Settings

if TYPE_CHECKING:
    from workbench.catalog.registry import Catalog


MEMORY_ACTIONS = ("read", "write", "append", "list", "delete")
SHORTHANDS = {"exec": ["bash"], "memory": [f"memory_{action}" for action in MEMORY_ACTIONS]}


def profile_names(settings: Settings) -> list[str]:
    """Those in the settings, and the built-in one."""
    return sorted({*settings.profiles, "reasoning"})


class Profiles:
    def __init__(
        self,
        settings: Settings,
        catalog: "Catalog",
        lookup: ToolLookup,
        templates: Callable[[], Prompts],
    ) -> None:
        self._settings, self._catalog = settings, catalog
        self._lookup, self._templates = lookup, templates

    def find(self, name: str) -> Profile:
        for key, profile in self._settings.profiles.items():
            if canonical(key) == canonical(name):
                return profile
        if canonical(name) == "reasoning":
            return Profile(instructions=self._templates().render("profiles/reasoning.j2").strip())
        known = profile_names(self._settings)
        raise InputError(
            f"There is no profile '{name}'.{did_you_mean(name, known)} "
            f"Profiles: {', '.join(known)}."
        )

    def allowlist(self, name: str) -> list[str] | None:
        """The canonical names of the profile's tools. Also checks its hooks."""
        profile = self.find(name)
        calls = [
            hook_call(hook, {}) for hook in (*profile.hooks.before_run, *profile.hooks.after_run)
        ]
        hooked = [self._canonical_name(tool, name) for tool, _ in calls]
        for tool, args in calls:
            self._check_arguments(tool, args, name)
        if profile.tools is None:
            return None
        expanded = [
            each for tool in profile.tools for each in SHORTHANDS.get(canonical(tool), [tool])
        ]
        names = [self._canonical_name(tool, name) for tool in expanded]
        if outside := [tool for tool in hooked if tool not in names]:
            raise InputError(
                f"The profile '{name}' has a hook that calls '{outside[0]}'. Add that to its tools."
            )
        return names

    def _check_arguments(self, name: str, args: dict[str, Json], profile: str) -> None:
        """Otherwise a mistake in an `after_run` hook would show only after the work."""
        if (tool := self._catalog.get(name)) and tool.state == "live":
            known = {key: UNKNOWN if "{{" in str(value) else value for key, value in args.items()}
            try:
                check_arguments(tool.name, tool.parameters, known)
            except StepError as error:
                raise InputError(f"A hook of the profile '{profile}' cannot run. {error}") from None

    def _canonical_name(self, tool: str, profile: str) -> str:
        if found := self._catalog.get(tool):
            return canonical(found.name)
        if self._catalog.is_reserved(tool) or self._lookup.staged_spec(tool):
            return canonical(tool)
        known = [*(each.name for each in self._catalog.tools()), *SHORTHANDS]
        [nearest] = difflib.get_close_matches(tool, known, n=1, cutoff=0)
        raise InputError(
            f"The profile '{profile}' in workbench.yaml names '{tool}', and there is no such tool. "
            f"The nearest is '{nearest}'."
        )


def hook_call(hook: Hook, values: Mapping[str, str]) -> tuple[str, dict[str, Json]]:
    """The tool and arguments of a hook, with its placeholders filled in."""

    def fill(leaf: Json) -> Json:
        if not isinstance(leaf, str):
            return leaf
        return re.sub(r"\{\{\s*(\w+)\s*\}\}", lambda match: values.get(match[1], match[0]), leaf)

    args = map_leaves(hook.args, fill)
    if canonical(hook.tool) != "memory":
        return SHORTHANDS.get(canonical(hook.tool), [hook.tool])[0], args
    if (action := args.pop("action", None)) not in MEMORY_ACTIONS:
        raise InputError(f"A memory hook needs an action, one of: {', '.join(MEMORY_ACTIONS)}.")
    return f"memory_{action}", {"path" if key == "file" else key: args[key] for key in args}
