"""The features: the services of the built-in tools, the drafter, chat and the server."""

from typing import TYPE_CHECKING

from workbench.runs.context import CallContext
from workbench.runs.records import RunRequest
from workbench.wiring.foundations import part
from workbench.wiring.runs import RunParts

if TYPE_CHECKING:
    from workbench.background.cron import Cron
    from workbench.background.inbox import Inboxes
    from workbench.background.reader import TaskReader
    from workbench.background.server import BackgroundServer
    from workbench.background.tools import TaskStarter, TaskTools
    from workbench.builtins.knowledge.base import KnowledgeBase
    from workbench.builtins.planning import PlanTools
    from workbench.builtins.todo import TodoStore
    from workbench.chat.conversation import Conversation
    from workbench.drafting.drafter import Drafter


class Parts(RunParts):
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
            gates=self.gatekeeper,
            journal=self.journal,
            calls=self.calls,
        )

    @part
    def knowledge(self) -> "KnowledgeBase":
        from workbench.builtins.knowledge.base import KnowledgeBase

        settings = self.settings.capabilities.knowledge
        return KnowledgeBase(
            self.workspace, settings, lambda: self.embedder, self.variables(), self.notify
        )

    @part
    def todo_store(self) -> "TodoStore":
        from workbench.builtins.todo import MIGRATIONS, TodoStore

        max_todos = self.settings.capabilities.todo.max_todos
        return TodoStore(self.open_database("todos", MIGRATIONS), max_todos)

    @part
    def plan_tools(self) -> "PlanTools":
        from workbench.builtins.planning import MIGRATIONS, PlanStore, PlanTools

        store = PlanStore(self.open_database("plans", MIGRATIONS))
        return PlanTools(store, self.settings.capabilities.planning, self.templates)

    @part
    def task_reader(self) -> "TaskReader":
        from workbench.background.reader import TaskReader

        return TaskReader(self.runner, self.journal, self.workers)

    @part
    def task_starter(self) -> "TaskStarter":
        from workbench.background.tools import TaskStarter

        return TaskStarter(
            *(self.workspace, self.settings, self.variables, self.templates, self.profiles),
            gateway=lambda: self.gateway,
            tasks=lambda: self.tasks,
        )

    @part
    def task_tools(self) -> "TaskTools":
        from workbench.background.tools import TaskTools

        return TaskTools(self.task_reader, self.runner, self.journal, lambda: self.tasks)

    @part
    def inboxes(self) -> "Inboxes":
        from workbench.background.inbox import MIGRATIONS, Inboxes

        database = self.open_database("inboxes", MIGRATIONS)
        return Inboxes(database, self.journal, self.task_reader, self.settings)

    @part
    def server(self) -> "BackgroundServer":
        from workbench.background.server import BackgroundServer

        self.sandbox.preload()
        return BackgroundServer(
            self.workspace, self.settings.worker, self.runner, self.journal, self.tasks, self.notify
        )

    def cron(self, defaults: RunRequest, now: float) -> "Cron":
        from workbench.background.cron import Cron

        return Cron(self.settings.cron, self.profiles, self.tasks, self.notify, defaults, now)

    def conversation(self, defaults: RunRequest) -> "Conversation":
        from workbench.builtins.memory.paths import memory_folder
        from workbench.chat.conversation import Conversation

        return Conversation(
            defaults,
            memory_folder(self.workspace, defaults.user, defaults.topic) / "history",
            runner=self.runner,
            journal=self.journal,
            profiles=self.profiles,
            templates=self.templates,
            notify=self.notify,
        )
