"""The list of built-in tools. Only a tool that is listed here may run in this process.

A built-in is a folder in src/tools and a line in `BUILTINS`. The keyword-only parameters of its
`tool` function name what it needs: `ctx`, and any of `SERVICES`.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from workbench.catalog.spec import ToolSpec
from workbench.runs.profiles import profile_names
from workbench.workspace.paths import Workspace
from workbench.workspace.settings.schema import Settings

SERVICES = frozenset(
    {
        *("workspace", "settings", "variables", "notify", "templates", "sandbox"),
        *("catalog", "tool_search", "lookup", "drafter", "memory", "knowledge"),
        *("todo_store", "plan_tools", "task_starter", "task_tools", "inboxes"),
    }
)
"""The parts that a built-in may ask for, by their names in the wiring."""


@dataclass(frozen=True)
class BuiltinTraits:
    switch: str | None
    """Its key under `capabilities` in the settings."""
    group: str
    """Its group in the tool budget."""
    name: str
    """Also the name of its folder."""
    power: str | None = None
    """What it can do that `permissions` has no key for. Shown to the reviewer of a caller."""
    aliases: tuple[str, ...] = ()
    always: bool = False
    """Offered whatever the goal."""
    resumable: bool = False
    """It only reads, or does all its work through `ctx`, so a resumed run may call it again."""
    untrusted: bool = False
    """Its results come from outside."""
    delegating: bool = False
    """It starts an agent, so a sub-agent never gets it."""
    adjust: Callable[..., ToolSpec] | None = None
    """Changes its spec at each listing. It asks for services in the same way as a tool."""


def _with_network(spec: ToolSpec, *, settings: Settings) -> ToolSpec:
    network = {"network": settings.capabilities.files.network}
    return replace(spec, permissions=spec.permissions.model_copy(update=network))


def _with_profiles(spec: ToolSpec, *, settings: Settings) -> ToolSpec:
    """Lists the profiles, since a model cannot read the settings."""
    names = ", ".join(profile_names(settings))
    properties = dict(spec.parameters["properties"])
    properties["profile"] = {**properties["profile"], "description": f"One of: {names}."}
    return replace(spec, parameters={**spec.parameters, "properties": properties})


def _with_contents(
    spec: ToolSpec, *, workspace: Workspace, notify: Callable[[str], None]
) -> ToolSpec:
    from workbench.builtins.knowledge.log import with_contents

    return with_contents(spec, workspace, notify)


def _with_target(spec: ToolSpec) -> ToolSpec:
    """Plans written for `fetch-text` pass the URL as the step's target."""
    aliases = {"target": "url", "value": "url"}
    return replace(spec, parameters={**spec.parameters, "x-aliases": aliases})


_READS, _WRITES = "memory: read", "memory: write"
_CALLS = "any tool that its caller may call"
_TASKS, _PROPOSES = "background tasks", "proposes tools"

_memory = partial(BuiltinTraits, "memory", "memory")
_knowledge = partial(BuiltinTraits, "knowledge", "memory")
_planning = partial(BuiltinTraits, "planning", "planning")
_files = partial(BuiltinTraits, "files", "sandbox")
_web = partial(BuiltinTraits, "web", "web")
_delegation = partial(BuiltinTraits, "delegation", "agents")
_tasks = partial(BuiltinTraits, "tasks", "agents")

BUILTINS = (
    BuiltinTraits(None, "always", "request_tools", always=True, resumable=True),
    BuiltinTraits("forge", "always", "create-tool", _PROPOSES, always=True),
    BuiltinTraits("forge", "planning", "self_improve", _PROPOSES),
    BuiltinTraits("thinking", "always", "thinking", resumable=True),
    BuiltinTraits("todo", "always", "todo_read", _READS, resumable=True),
    BuiltinTraits("todo", "always", "todo_write", _WRITES),
    _memory("memory_read", _READS, resumable=True),
    _memory("memory_write", _WRITES),
    _memory("memory_append", _WRITES),
    _memory("memory_list", _READS, resumable=True),
    _memory("memory_delete", _WRITES),
    _knowledge("save_to_knowledge_base", _WRITES),
    _knowledge(
        "query_knowledge_base", _READS, resumable=True, untrusted=True, adjust=_with_contents
    ),
    _planning("plan_create", resumable=True),
    _planning("plan_status", _READS, resumable=True),
    _planning("plan_execute", _CALLS, resumable=True),
    BuiltinTraits("reasoning", "planning", "deep_think", resumable=True),
    _files("read", resumable=True),
    _files("write"),
    _files("edit"),
    _files("multi_edit"),
    _files("ls", resumable=True),
    _files("glob", resumable=True),
    _files("grep", resumable=True),
    _files("bash", adjust=_with_network),
    _web("web_fetch", aliases=("fetch-text",), resumable=True, untrusted=True, adjust=_with_target),
    _web("web_search", resumable=True, untrusted=True),
    _delegation("delegate", _CALLS, resumable=True, delegating=True, adjust=_with_profiles),
    _delegation("delegate_task", _CALLS, resumable=True, delegating=True),
    _delegation("delegate_parallel", _CALLS, resumable=True, delegating=True),
    _tasks("spawn_agent", _CALLS, resumable=True, delegating=True),
    _tasks("get_task_status", _TASKS, resumable=True),
    _tasks("get_task_result", _TASKS, resumable=True),
    _tasks("list_tasks", _TASKS, resumable=True),
    _tasks("cancel_task", _TASKS),
    _tasks("task_status", _TASKS, resumable=True),
    _tasks("send_to_agent", _TASKS),
    _tasks("read_agent_inbox", _TASKS, untrusted=True),
)
