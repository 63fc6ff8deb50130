"""The Python API. Every front end works through this class."""

import logging
import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Self

from planner.protocols import Json
from workbench.catalog.spec import Tool
from workbench.runs.events import Asker, Progress
from workbench.runs.records import Run, RunRequest, Status
from workbench.runs.resuming import Decision
from workbench.runs.runner import RunCallbacks
from workbench.runs.scope import namespace, owner_of
from workbench.wiring.parts import Parts
from workbench.workspace.loading.image import read_image
from workbench.workspace.paths import Workspace

if TYPE_CHECKING:
    from workbench.background.server import Channel
    from workbench.chat.conversation import Conversation
    from workbench.ledger.entry import Entry
    from workbench.ledger.verify import Verification
    from workbench.proposals.proposal import Proposal
    from workbench.workspace.database import Database, Migration
    from workbench.workspace.settings.schema import Settings

AnyPath = str | PathLike[str]


class Workbench:
    """A workspace, opened. As a context manager it watches the tools, and closes at the end."""

    def __init__(
        self,
        path: AnyPath = ".",
        *,
        model: str | None = None,
        files: AnyPath | None = None,
        user: str | None = None,
        topic: str | None = None,
        watch: bool = True,
        notify: Callable[[str], None] | None = None,
    ) -> None:
        workspace = Workspace.find(Path(path), Path(files) if files else None)
        namespace(user, topic)
        self._watch = watch
        self.parts = Parts(workspace, notify or logging.getLogger("workbench").warning)
        """Internal: for Workbench's own front ends."""
        self.defaults = RunRequest(
            model=model, files=workspace.chosen_files, user=user, topic=topic
        )
        """Internal: what every run and call starts from."""

    @classmethod
    def init(cls, path: AnyPath) -> Self:
        """Makes a workspace, or completes one, and opens it."""
        from workbench.ledger.setup import init_workspace
        from workbench.workspace.templates import Templates

        return cls(init_workspace(Path(path), Templates()).root)

    @property
    def root(self) -> Path:
        return self.parts.workspace.root

    @property
    def settings(self) -> "Settings":
        return self.parts.settings

    @property
    def variables(self) -> Mapping[str, str]:
        """The environment, over the workspace's .env file."""
        return self.parts.variables()

    def notify(self, text: str) -> None:
        """Passes a message to this workbench's `notify` function."""
        self.parts.notify(text)

    def render(self, template: str, /, **variables: object) -> str:
        """Renders the workspace's template of that path, or else the shipped one."""
        return self.parts.templates.render(template, **variables)

    def open_database(self, name: str, migrations: "Sequence[Migration]") -> "Database":
        """Tables for a front end's own state. They are closed with the workbench."""
        return self.parts.open_database(name, migrations)

    def __enter__(self) -> Self:
        if self._watch:
            self.parts.catalog.watch()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Stops the watcher, the workers and the embedded model."""
        self.parts.close()

    def tools(self) -> list[Tool]:
        """The whole catalog, broken and held tools included."""
        return self.parts.catalog.tools()

    def search(self, query: str, k: int = 5) -> list[Tool]:
        """The `k` tools that best fit the query, best first."""
        return self.parts.finder.search(query, k)

    def call(
        self,
        name: str,
        args: Mapping[str, Json] | None = None,
        *,
        profile: str | None = None,
        progress: Progress | None = None,
    ) -> Json:
        """The tool's value. Raises ToolError."""
        request = replace(self.defaults, profile=profile) if profile else self.defaults
        return self.parts.runner.call(name, dict(args or {}), request, RunCallbacks(progress))

    def execute(
        self,
        plan: Json,
        variables: Mapping[str, Json] | None = None,
        *,
        goal: str = "",
        model: str | None = None,
        profile: str | None = None,
        wait: bool = False,
        progress: Progress | None = None,
        ask: Asker | None = None,
    ) -> Run:
        """Runs a plan. `goal` says what it is for, which tool search learns from."""
        request = self._request(goal, variables, model, profile)
        request = replace(request, plan=[] if plan is None else plan)
        return self.parts.runner.start(request, RunCallbacks(progress, ask), wait)

    def run(
        self,
        goal: str,
        variables: Mapping[str, Json] | None = None,
        *,
        model: str | None = None,
        profile: str | None = None,
        images: Iterable[AnyPath] = (),
        wait: bool = False,
        progress: Progress | None = None,
        ask: Asker | None = None,
    ) -> Run:
        """Works toward a goal with the model. `wait` stays through review."""
        request = self._request(goal, variables, model, profile)
        request = replace(request, images=[read_image(Path(image)) for image in images])
        return self.parts.runner.start(request, RunCallbacks(progress, ask), wait)

    def resume(
        self,
        run_id: str,
        *,
        answer: str | None = None,
        approve: bool = False,
        retry: bool = False,
        skip: bool = False,
        model: str | None = None,
        wait: bool = False,
        progress: Progress | None = None,
        ask: Asker | None = None,
    ) -> Run:
        """Carries a run on from where it stopped, repeating no step."""
        decision = Decision(answer, approve, retry, skip, model or self.defaults.model)
        return self.parts.runner.resume(run_id, decision, RunCallbacks(progress, ask), wait)

    def cancel(self, run_id: str) -> Run:
        return self.parts.runner.cancel(run_id)

    def runs(self, *, status: Status | None = None, limit: int = 100) -> list[Run]:
        """Newest first, without their steps."""
        return self.parts.runner.runs(status, limit)

    def get_run(self, run_id: str) -> Run:
        return self.parts.runner.get(run_id)

    def conversation(
        self, *, profile: str | None = None, user: str | None = None
    ) -> "Conversation":
        """The stored chat of this user and topic. `user` replaces the workbench's own."""
        defaults = replace(self.defaults, profile=profile, user=user or self.defaults.user)
        return self.parts.conversation(defaults)

    def tasks(self, *, status: str = "all", limit: int = 50) -> list[dict[str, Json]]:
        """Background tasks, the unfinished first. With a user or topic, only theirs."""
        owner = owner_of(self.defaults.user, self.defaults.topic) or None
        return self.parts.task_reader.describe_all(owner, status, limit)

    def work(self, stop: threading.Event, *, until_idle: bool = False) -> list[Run]:
        """Runs background tasks until `stop` is set, or none is due. Returns the unfinished."""
        self.parts.server.work(stop, until_idle=until_idle)
        return self.parts.runner.unfinished_tasks()

    def serve(self, stop: threading.Event, channels: "Sequence[Channel]" = ()) -> None:
        """Runs tasks and cron jobs, and resumes reviewed runs, until `stop` is set."""
        cron = self.parts.cron(self.defaults, time.time())
        self.parts.server.serve(stop, cron, channels)

    def stage(self, folder: AnyPath, *, replace: bool = False) -> "Proposal":
        """Gates a tool's folder and puts it in staging, whether or not it passes."""
        self.parts.runner.require_open()
        return self.parts.intake.stage(Path(folder), replace=replace)

    def staged(self) -> "list[Proposal]":
        return self.parts.staging.proposals()

    def promote(self, name: str, *, digest: str | None = None, waive: str | None = None) -> str:
        """Commits the proposal and gives the commit. With `digest`, only that very content."""
        self.parts.runner.require_open()
        return self.parts.review.promote(name, digest=digest, waive=waive)

    def reject(self, name: str, reason: str) -> str:
        self.parts.runner.require_open()
        return self.parts.review.reject(name, reason)

    def rollback(self, name: str, *, to: str | None = None) -> str:
        self.parts.runner.require_open()
        return self.parts.ledger.rollback(name, to)

    def retire(self, name: str) -> str:
        self.parts.runner.require_open()
        return self.parts.ledger.retire(name)

    def adopt(self, name: str, *, waive: str | None = None) -> str:
        """Gates and commits a tool that is already live."""
        self.parts.runner.require_open()
        return self.parts.review.adopt(name, waive)

    def verify(self, *, signed: bool = False) -> "Verification":
        """Whether each live tool is what the ledger last approved."""
        return self.parts.ledger.verify(signed=signed)

    def log(self, name: str | None = None) -> "list[Entry]":
        """The ledger, newest first."""
        return self.parts.ledger.log(name)

    def _request(
        self,
        goal: str,
        variables: Mapping[str, Json] | None,
        model: str | None,
        profile: str | None,
    ) -> RunRequest:
        return replace(
            self.defaults,
            goal=goal,
            variables={name.removeprefix("$"): value for name, value in (variables or {}).items()},
            model=model or self.defaults.model,
            profile=profile,
        )
