"""What the engine is handed. Each part is built only when a call first needs it."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Protocol

from planner.protocols import Json, Passage
from workbench.catalog.spec import Tool, ToolSpec
from workbench.runs.records import Run
from workbench.runs.scope import Scope

if TYPE_CHECKING:
    from workbench.catalog.registry import Catalog
    from workbench.catalog.search import Finder
    from workbench.catalog.snapshots import Snapshots
    from workbench.models.gateway import Gateway
    from workbench.runs.calls import CallLog
    from workbench.runs.context import CallContext
    from workbench.runs.journal import RunStore
    from workbench.sandbox.agreements import Agreements
    from workbench.sandbox.environments import Environments
    from workbench.sandbox.sandbox import Sandbox
    from workbench.workspace.paths import Workspace
    from workbench.workspace.settings.schema import Settings
    from workbench.workspace.templates import Templates


class Proposals(Protocol):
    def staged_spec(self, name: str) -> ToolSpec | None: ...
    def rejection(self, name: str) -> str | None: ...


class Library(Protocol):
    """The tools that run in this process: the built-ins, and those of MCP servers."""

    resumable: frozenset[str]
    """Tools that do nothing but journalled work, so they can be entered again after a restart."""
    untrusted: frozenset[str]
    """Tools whose results come from outside."""
    delegating: frozenset[str]
    """Tools that a sub-agent never gets."""

    def run(self, tool: Tool, args: Mapping[str, Json], ctx: "CallContext") -> Json: ...

    def carrying_on(self, run: Run, tasks: Sequence[str]) -> None:
        """Called before work on a run that is a task, or that has started `tasks`."""

    def passages(self, scope: Scope) -> tuple[list[Passage], list[Passage]]:
        """What memory adds to every prompt: a person's instructions, and the agent's notes."""


class Resources(Protocol):
    @property
    def workspace(self) -> "Workspace": ...
    @property
    def settings(self) -> "Settings": ...
    @property
    def database_url(self) -> str | None: ...
    @property
    def templates(self) -> "Templates": ...
    @property
    def snapshots(self) -> "Snapshots": ...
    @property
    def catalog(self) -> "Catalog": ...
    @property
    def finder(self) -> "Finder": ...
    @property
    def sandbox(self) -> "Sandbox": ...
    @property
    def environments(self) -> "Environments": ...
    @property
    def agreements(self) -> "Agreements": ...
    @property
    def gateway(self) -> "Gateway": ...
    @property
    def journal(self) -> "RunStore": ...
    @property
    def calls(self) -> "CallLog": ...
    @property
    def staging(self) -> Proposals: ...
    @property
    def library(self) -> Library: ...

    def variables(self) -> Mapping[str, str]: ...
    def context(self, scope: Scope) -> "CallContext": ...
