"""Builds each part of a workbench once, when it is first needed. Internal.

Imports are inside the properties so that a command pays only for the parts that it uses.
"""

import io
import os
import threading
from collections import ChainMap
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any, Generic, Protocol, TypeVar

from planner.protocols import Json, Passage
from workbench.runs.agent import Agent
from workbench.runs.context import CallContext
from workbench.runs.dispatch import Dispatcher
from workbench.runs.engine import Engine
from workbench.runs.lookup import ToolLookup
from workbench.runs.profiles import Profiles
from workbench.runs.records import Run
from workbench.runs.runner import Runner
from workbench.runs.scope import Scope
from workbench.runs.toolbox import RunToolbox
from workbench.workspace.loading.text import read_text
from workbench.workspace.paths import Workspace

if TYPE_CHECKING:
    from workbench.catalog.builtins import Builtin
    from workbench.catalog.registry import Catalog
    from workbench.catalog.search import ToolSearch
    from workbench.catalog.snapshots import Snapshots
    from workbench.catalog.spec import Tool
    from workbench.drafting.drafter import Drafter
    from workbench.gates.context import GateServices
    from workbench.gates.runner import GateRunner
    from workbench.ledger.ledger import Ledger
    from workbench.models.embedding import Embedder
    from workbench.models.gateway import Gateway
    from workbench.proposals.intake import Intake
    from workbench.proposals.review import Review
    from workbench.proposals.staging import Staging
    from workbench.proposals.trial import Trials
    from workbench.runs.calls import CallLog
    from workbench.runs.journal import RunStore
    from workbench.sandbox.agreements import Agreements
    from workbench.sandbox.environments import Environments
    from workbench.sandbox.sandbox import Sandbox
    from workbench.workspace.database import Database
    from workbench.workspace.settings.schema import Settings
    from workbench.workspace.templates import Templates

T = TypeVar("T")


class Listing(Protocol):
    """The tools that run in this process: the built-ins, and those of MCP servers."""

    resumable: frozenset[str]
    untrusted: frozenset[str]
    delegating: frozenset[str]

    def run(self, tool: "Tool", args: Mapping[str, Json], ctx: CallContext) -> Json: ...
    def carrying_on(self, run: Run, tasks: Sequence[str]) -> None: ...
    def passages(self, scope: Scope) -> tuple[list[Passage], list[Passage]]: ...
    def builtins(self) -> Sequence["Builtin"]: ...
    def remotes(self) -> Sequence["Tool"]: ...


class part(Generic[T]):
    """A cached property that threads never build twice, and that is closed with its owner."""

    def __init__(self, build: Callable[["Parts"], T]) -> None:
        self._build = build

    def __get__(self, parts: "Parts", owner: type) -> T:
        built = parts.service(self._build)
        vars(parts)[self._build.__name__] = built
        return built


class Parts:
    def __init__(
        self,
        workspace: Workspace,
        library: Callable[["Parts"], Listing],
        notify: Callable[[str], None],
    ) -> None:
        self.workspace = workspace
        self.notify = notify
        self._built: dict[object, Any] = {}
        self._building: dict[object, threading.Lock] = {}
        self._closers = ExitStack()
        self.library: Listing = self.service(library)
        self.runner = Runner(
            workspace,
            limits=lambda: self.settings.limits,
            database_url=lambda: self.database_url,
            variables=self.variables,
            journal=lambda: self.journal,
            calls=lambda: self.calls,
            lookup=lambda: self.lookup,
            agent_for=self.agent,
            prepare_tasks=self.library.carrying_on,
        )

    def service(self, build: Callable[["Parts"], T]) -> T:
        """`build(self)`, made once. Its `close()`, if it has one, is called at the end."""
        with self._building.setdefault(build, threading.Lock()):
            if build not in self._built:
                self._built[build] = build(self)
                if close := getattr(self._built[build], "close", None):
                    self._closers.callback(close)
        built: T = self._built[build]
        return built

    def close(self) -> None:
        self.runner.close()
        self._closers.close()

    def context(self, scope: Scope) -> "Context":
        context = Context(scope, self.engine, self.agent)
        context.parts = self
        return context

    def toolbox(self, scope: Scope) -> RunToolbox:
        return RunToolbox(
            scope,
            self.engine,
            self.lookup,
            self.catalog,
            finder=lambda: self.finder,
            untrusted=self.library.untrusted,
            memory=self.library.passages,
        )

    def agent(self, scope: Scope) -> Agent:
        return Agent(
            scope,
            self.toolbox,
            gateway=lambda: self.gateway,
            templates=lambda: self.templates,
            preload_sandbox=lambda: self.sandbox.preload(),
            profiles=self.profiles,
            limits=self.settings.limits,
        )

    def drafter(self, ctx: CallContext) -> "Drafter":
        from workbench.drafting.drafter import Drafter

        return Drafter(
            ctx,
            workspace=self.workspace,
            settings=self.settings,
            templates=self.templates,
            gateway=self.gateway,
            catalog=self.catalog,
            finder=self.finder,
            snapshots=self.snapshots,
            staging=self.staging,
            intake=self.intake,
            journal=self.journal,
            calls=self.calls,
        )

    @part
    def lookup(self) -> ToolLookup:
        return ToolLookup(self.catalog, lambda: self.staging, self.library.delegating)

    @part
    def profiles(self) -> Profiles:
        return Profiles(self.settings, self.catalog, self.lookup, lambda: self.templates)

    @part
    def engine(self) -> Engine:
        dispatcher = Dispatcher(
            self.catalog,
            self.library.run,
            sandbox=lambda: self.sandbox,
            environments=lambda: self.environments,
            agreements=lambda: self.agreements,
            templates=lambda: self.templates,
        )
        return Engine(
            self.lookup,
            lambda tool, args, scope: dispatcher.run(tool, args, self.context(scope)),
            self.snapshots,
            self.calls,
            self.variables,
            self.library.resumable,
        )

    def variables(self) -> Mapping[str, str]:
        """The environment, over the workspace's .env file."""
        return ChainMap(os.environ, self._dotenv)

    @part
    def _dotenv(self) -> dict[str, str]:
        if not self.workspace.env_file.is_file():
            return {}
        from dotenv import dotenv_values

        values = dotenv_values(stream=io.StringIO(read_text(self.workspace.env_file)))
        return {name: value for name, value in values.items() if value is not None}

    @part
    def settings(self) -> "Settings":
        from workbench.workspace.settings.schema import load_settings

        return load_settings(self.workspace)

    @property
    def database_url(self) -> str | None:
        """It holds a password and the settings are in git, so it may come from a variable."""
        return self.variables().get("WORKBENCH_DATABASE_URL") or self.settings.database_url

    @part
    def templates(self) -> "Templates":
        from workbench.workspace.templates import Templates

        return Templates(self.workspace.templates)

    @part
    def snapshots(self) -> "Snapshots":
        from workbench.catalog.snapshots import Snapshots

        return Snapshots(self.workspace.state_folder("snapshots"))

    @part
    def ledger(self) -> "Ledger":
        from workbench.ledger.ledger import Ledger

        ledger = Ledger(self.workspace, self.snapshots, self.templates)
        ledger.recover()
        return ledger

    @part
    def catalog(self) -> "Catalog":
        from workbench.catalog.registry import Catalog

        return Catalog(
            self.workspace,
            self.snapshots,
            self.ledger,
            self.library.builtins(),
            strict=self.settings.review.strict,
            remotes=self.library.remotes,
        )

    @part
    def embedder(self) -> "Embedder | None":
        from workbench.models.embedding import load_embedder

        return load_embedder(self.settings, self.variables)

    @part
    def finder(self) -> "ToolSearch":
        from workbench.catalog.search import ToolSearch

        cache = self.workspace.state_folder("cache")
        return ToolSearch(
            self.catalog, self.settings, cache, lambda: self.embedder, self.calls.served
        )

    @part
    def sandbox(self) -> "Sandbox":
        from workbench.sandbox.sandbox import Sandbox

        return Sandbox(self.workspace, self.settings.sandbox, self.variables)

    @part
    def environments(self) -> "Environments":
        from workbench.sandbox.environments import Environments

        return Environments(self.workspace)

    @part
    def agreements(self) -> "Agreements":
        from workbench.sandbox.agreements import Agreements

        return Agreements(self.workspace)

    @part
    def gateway(self) -> "Gateway":
        from workbench.models.gateway import Gateway

        return Gateway(self.settings, self.variables, notify=self.notify, root=self.workspace.root)

    @part
    def _journal_database(self) -> "Database":
        from workbench.runs.schema import MIGRATIONS
        from workbench.workspace.database import Database

        file = self.workspace.state_folder() / "journal.db"
        return Database.open(file, self.database_url, "journal", MIGRATIONS)

    @part
    def journal(self) -> "RunStore":
        from workbench.runs.journal import RunStore

        return RunStore(self._journal_database)

    @part
    def calls(self) -> "CallLog":
        from workbench.runs.calls import CallLog

        return CallLog(self._journal_database, self.settings.retention)

    @part
    def _gate_services(self) -> "GateServices":
        from workbench.gates.context import GateServices

        return GateServices(
            *(self.workspace, self.settings, self.snapshots, self.catalog),
            *(self.sandbox, self.environments, self.agreements, self.calls),
        )

    @part
    def gatekeeper(self) -> "GateRunner":
        from workbench.gates.runner import GateRunner

        return GateRunner(self._gate_services)

    @part
    def staging(self) -> "Staging":
        from workbench.proposals.staging import Staging

        return Staging(
            *(self.workspace, self.snapshots, self.ledger),
            unreadable=lambda folder, error: self.gatekeeper.unreadable(folder, error),
        )

    @part
    def intake(self) -> "Intake":
        from workbench.proposals.intake import Intake
        from workbench.proposals.pins import Pins

        pins = Pins(self.snapshots, self.environments, self.agreements)
        return Intake(
            *(self.staging, self.snapshots, self.catalog, self.gatekeeper, pins),
            auto_promote=self.settings.review.instructions == "auto",
        )

    @part
    def review(self) -> "Review":
        from workbench.proposals.review import Review

        return Review(
            self.intake, self.ledger, self.agreements, lambda: self.sandbox.support().confined
        )

    @part
    def trials(self) -> "Trials":
        from workbench.proposals.trial import Trials

        return Trials(self._gate_services, self.intake, self.ledger, self.templates)


class Context(CallContext):
    """The `ctx` of a built-in tool."""

    parts: Parts
