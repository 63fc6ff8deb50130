"""The parts that the others are built on: settings, storage, the sandbox and the models."""

import io
import os
import threading
from collections import ChainMap
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from workbench.workspace.database import Database, Migration
from workbench.workspace.loading.text import read_text
from workbench.workspace.paths import Workspace

if TYPE_CHECKING:
    from workbench.catalog.snapshots import Snapshots
    from workbench.models.embedding import Embedder
    from workbench.models.gateway import Gateway
    from workbench.runs.calls import CallLog
    from workbench.runs.journal import RunStore
    from workbench.sandbox.agreements import Agreements
    from workbench.sandbox.environments import Environments
    from workbench.sandbox.sandbox import Sandbox
    from workbench.workspace.settings.schema import Settings
    from workbench.workspace.templates import Templates

T = TypeVar("T")


class part(Generic[T]):
    """A cached property that threads never build twice, and that is closed with its owner."""

    def __init__(self, build: Callable[[Any], T]) -> None:
        self._build, self._name = build, build.__name__

    def __get__(self, owner: "Foundations", _: type) -> T:
        with owner._locks.setdefault(self._name, threading.Lock()):
            if self._name not in vars(owner):
                vars(owner)[self._name] = self._build(owner)
                if close := getattr(vars(owner)[self._name], "close", None):
                    owner._closers.callback(close)
        built: T = vars(owner)[self._name]
        return built


class Foundations:
    def __init__(self, workspace: Workspace, notify: Callable[[str], None]) -> None:
        self.workspace, self.notify = workspace, notify
        self._locks: dict[str, threading.Lock] = {}
        self._closers = ExitStack()

    def close(self) -> None:
        self._closers.close()

    def open_database(self, name: str, migrations: Sequence[Migration]) -> Database:
        """The shared server if there is one, else NAME.db. It is closed with the workbench."""
        file = self.workspace.state_folder() / f"{name}.db"
        database = Database.open(file, self.database_url, name, migrations)
        self._closers.callback(database.close)
        return database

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
    def embedder(self) -> "Embedder | None":
        from workbench.models.embedding import load_embedder

        return load_embedder(self.settings, self.variables)

    @part
    def _journal_database(self) -> Database:
        from workbench.runs.journal import MIGRATIONS

        return self.open_database("journal", MIGRATIONS)

    @part
    def journal(self) -> "RunStore":
        from workbench.runs.journal import RunStore

        return RunStore(self._journal_database)

    @part
    def calls(self) -> "CallLog":
        from workbench.runs.calls import CallLog

        return CallLog(self._journal_database, self.settings.retention)
