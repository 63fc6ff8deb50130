"""Turns a profile from the settings into an allowlist and hook calls."""

import difflib
import re
from collections.abc import Mapping

from planner.arguments import UNKNOWN, check_arguments
from planner.errors import StepError
from planner.names import canonical, did_you_mean
from planner.protocols import Json
from workbench.errors import InputError
from workbench.runs.resources import Resources
from workbench.workspace.settings.schema import Hook, Profile

MEMORY_ACTIONS = ("read", "write", "append", "list", "delete")
SHORTHANDS = {"exec": ["bash"], "memory": [f"memory_{action}" for action in MEMORY_ACTIONS]}


def profile_names(resources: Resources) -> list[str]:
    """Those in the settings, and the built-in one."""
    return sorted({*resources.settings.profiles, "reasoning"})


def find_profile(name: str, resources: Resources) -> Profile:
    for key, profile in resources.settings.profiles.items():
        if canonical(key) == canonical(name):
            return profile
    if canonical(name) == "reasoning":
        return Profile(instructions=resources.templates.render("profiles/reasoning.j2").strip())
    known = profile_names(resources)
    raise InputError(
        f"There is no profile '{name}'.{did_you_mean(name, known)} Profiles: {', '.join(known)}."
    )


def allowlist(name: str, profile: Profile, resources: Resources) -> list[str] | None:
    """The true names of the profile's tools. Checks its hooks too, before anything runs."""
    calls = [hook_call(hook, {}) for hook in (*profile.hooks.before_run, *profile.hooks.after_run)]
    hooked = [_true_name(tool, name, resources) for tool, _ in calls]
    for tool, args in calls:
        _check_arguments(tool, args, name, resources)
    if profile.tools is None:
        return None
    spelled = [each for tool in profile.tools for each in SHORTHANDS.get(canonical(tool), [tool])]
    names = [_true_name(tool, name, resources) for tool in spelled]
    if outside := [tool for tool in hooked if tool not in names]:
        raise InputError(
            f"The profile '{name}' has a hook that calls '{outside[0]}'. Add that to its tools."
        )
    return names


def hook_call(hook: Hook, values: Mapping[str, str]) -> tuple[str, dict[str, Json]]:
    """The tool and arguments of a hook, with its placeholders filled in."""
    args = _fill(hook.args, values)
    if canonical(hook.tool) != "memory":
        return SHORTHANDS.get(canonical(hook.tool), [hook.tool])[0], args
    if (action := args.pop("action", None)) not in MEMORY_ACTIONS:
        raise InputError(f"A memory hook needs an action, one of: {', '.join(MEMORY_ACTIONS)}.")
    return f"memory_{action}", {"path" if key == "file" else key: args[key] for key in args}


def _check_arguments(name: str, args: dict[str, Json], profile: str, resources: Resources) -> None:
    """Else a slip in an `after_run` hook would show only once the work was done."""
    if (tool := resources.catalog.get(name)) and tool.state == "live":
        known = {key: UNKNOWN if "{{" in str(value) else value for key, value in args.items()}
        try:
            check_arguments(tool.name, tool.parameters, known)
        except StepError as error:
            raise InputError(f"A hook of the profile '{profile}' cannot run. {error}") from None


def _true_name(tool: str, profile: str, resources: Resources) -> str:
    if found := resources.catalog.get(tool):
        return canonical(found.name)
    if resources.catalog.reserved(tool) or resources.staging.staged_spec(tool):
        return canonical(tool)
    known = [*(each.name for each in resources.catalog.tools()), *SHORTHANDS]
    [nearest] = difflib.get_close_matches(tool, known, n=1, cutoff=0)
    raise InputError(
        f"The profile '{profile}' in workbench.yaml names '{tool}', and there is no such tool. "
        f"The nearest is '{nearest}'."
    )


def _fill(value: Json, values: Mapping[str, str]) -> Json:
    if isinstance(value, str):
        return re.sub(r"\{\{\s*(\w+)\s*\}\}", lambda match: values.get(match[1], match[0]), value)
    if isinstance(value, dict):
        return {key: _fill(each, values) for key, each in value.items()}
    if isinstance(value, list):
        return [_fill(each, values) for each in value]
    return value
