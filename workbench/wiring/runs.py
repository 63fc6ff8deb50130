"""The parts that run goals, plans and calls, in the foreground and as tasks."""

import functools
from collections.abc import Callable, Container, Mapping
from typing import TYPE_CHECKING

from planner.protocols import Json, Passage
from workbench.catalog.spec import Tool
from workbench.runs.agent import Agent
from workbench.runs.context import CallContext
from workbench.runs.dispatch import Dispatcher
from workbench.runs.engine import Engine
from workbench.runs.lookup import ToolLookup
from workbench.runs.profiles import Profiles
from workbench.runs.runner import Runner
from workbench.runs.scope import Scope
from workbench.runs.toolbox import RunToolbox
from workbench.wiring.foundations import part
from workbench.wiring.tools import ToolParts
from workbench.workspace.database import Database
from workbench.workspace.paths import Workspace

if TYPE_CHECKING:
    from workbench.background.registry import WorkerRegistry
    from workbench.background.tasks import Tasks
    from workbench.background.toolset import Clone
    from workbench.background.worker import Worker
    from workbench.builtins.memory.stores import MemoryStores


class RunParts(ToolParts):
    def __init__(self, workspace: Workspace, notify: Callable[[str], None]) -> None:
        super().__init__(workspace, notify)
        self._warn_once = functools.cache(notify)
        self.runner = Runner(
            workspace,
            limits=lambda: self.settings.limits,
            database_url=lambda: self.database_url,
            variables=self.variables,
            journal=lambda: self.journal,
            calls=lambda: self.calls,
            lookup=lambda: self.lookup,
            agent_for=self.agent,
            prepare_tasks=lambda run, started: self.tasks.prepare_resume(run, started),
        )

    def close(self) -> None:
        self.runner.close()
        super().close()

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

    def toolbox(self, scope: Scope) -> RunToolbox:
        return RunToolbox(
            scope,
            self.engine,
            self.lookup,
            self.catalog,
            finder=lambda: self.finder,
            untrusted=self.library.untrusted,
            memory=self._memory_passages,
        )

    def context(self, scope: Scope) -> CallContext:
        return CallContext(scope, self.engine, self.agent)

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
            self._run_in_process,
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

    def _run_in_process(self, tool: Tool, args: Mapping[str, Json], ctx: CallContext) -> Json:
        if tool.source == "mcp":
            return self.remote_tools.call(tool, args, ctx)
        return self.library.run(tool.name, args, ctx)

    @part
    def memory(self) -> "MemoryStores":
        from workbench.builtins.memory.stores import MemoryStores

        settings, shared = self.settings.capabilities.memory, bool(self.database_url)
        return MemoryStores(self.workspace, settings, lambda: self._memory_database, shared=shared)

    @part
    def _memory_database(self) -> Database:
        from workbench.builtins.memory.stores import MIGRATIONS

        return self.open_database("memory", MIGRATIONS)

    def _memory_passages(self, scope: Scope) -> tuple[list[Passage], list[Passage]]:
        if not self.library.is_enabled("memory"):
            return [], []
        from workbench.builtins.memory.prompt import passages

        return passages(self.memory, self.templates, self._warn_once, scope)

    @part
    def tasks(self) -> "Tasks":
        from workbench.background.tasks import Tasks

        return Tasks(self.runner, self.workers, self.clone, self._start_worker, self.notify)

    @part
    def workers(self) -> "WorkerRegistry":
        from workbench.background.registry import MIGRATIONS, WorkerRegistry

        return WorkerRegistry(self.open_database("workers", MIGRATIONS))

    @part
    def clone(self) -> "Clone":
        from workbench.background.toolset import Clone

        return Clone(
            *(self.workspace.root, self.runner.clone, self.catalog, self.ledger, self.notify),
            fast_forward=self.settings.worker.fast_forward,
        )

    def _start_worker(self, only: Container[str] | None) -> "Worker":
        from workbench.background.worker import Worker

        return Worker(
            only,
            runner=self.runner,
            journal=self.journal,
            registry=self.workers,
            clone=self.clone,
            settings=self.settings.worker,
            state_folder=str(self.workspace.state),
            database_url=self.database_url,
            notify=self.notify,
        )
