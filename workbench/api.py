"""The Python API. Every front end works through this class.

A method whose docstring starts with "Internal" is not in docs/python-api.md, and may change.
Imports are inside the methods so that a command loads only what it uses.
"""

import logging
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from planner.protocols import Json
from workbench.catalog.spec import Tool
from workbench.errors import InputError
from workbench.runs.decision import Decision
from workbench.runs.events import Asker, Progress
from workbench.runs.records import Run, RunRequest, Status
from workbench.runs.runner import RunCallbacks
from workbench.runs.scope import namespace, owner_of
from workbench.wiring.parts import Parts
from workbench.workspace.loading.image import read_image
from workbench.workspace.paths import Workspace

if TYPE_CHECKING:
    from workbench.background.server import Channel
    from workbench.chat.conversation import Conversation
    from workbench.ledger.entry import Entry
    from workbench.ledger.kept import KeptVersion
    from workbench.ledger.verify import Verification
    from workbench.operations.dashboard import Dashboard
    from workbench.operations.doctor import DoctorCheck
    from workbench.operations.ingest import IngestResult, OnFile, OnIndexed
    from workbench.operations.served import ServedTools
    from workbench.proposals.check import Checker, CheckResult
    from workbench.proposals.exporter import ExportResult
    from workbench.proposals.importer import ImportResult
    from workbench.proposals.proposal import OnProgress, Proposal, RevisedProposal
    from workbench.proposals.save_as.proposal import SavedRun
    from workbench.proposals.scaffolds import Scaffold
    from workbench.quickstart import Quickstart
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
        """Internal: for the layers below this class, and for tests. No front end uses it."""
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
        """Internal."""
        return self.parts.settings

    @property
    def variables(self) -> Mapping[str, str]:
        """Internal: the environment, over the workspace's .env file."""
        return self.parts.variables()

    def notify(self, text: str) -> None:
        """Internal: passes a message to this workbench's `notify` function."""
        self.parts.notify(text)

    def render(self, template: str, /, **variables: object) -> str:
        """Internal: renders the workspace's template of that path, or else the shipped one."""
        return self.parts.templates.render(template, **variables)

    def open_database(self, name: str, migrations: "Sequence[Migration]") -> "Database":
        """Internal: tables for a front end's own state. They are closed with the workbench."""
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
        """Internal: the stored chat of this user and topic. `user` replaces the default."""
        defaults = replace(self.defaults, profile=profile, user=user or self.defaults.user)
        return self.parts.conversation(defaults)

    def tasks(self, *, status: str = "all", limit: int = 50) -> list[dict[str, Json]]:
        """Internal: background tasks, the unfinished first. With a user or topic, only theirs."""
        owner = owner_of(self.defaults.user, self.defaults.topic) or None
        return self.parts.task_reader.describe_all(owner, status, limit)

    def work(self, stop: threading.Event, *, until_idle: bool = False) -> list[Run]:
        """Internal: runs tasks until `stop` is set, or none is due. Returns the unfinished."""
        self.parts.server.work(stop, until_idle=until_idle)
        return self.parts.runner.unfinished_tasks()

    def serve(self, stop: threading.Event, channels: "Sequence[Channel]" = ()) -> None:
        """Internal: runs tasks and cron jobs, and resumes reviewed runs, until `stop` is set."""
        cron = self.parts.cron(self.defaults, time.time())
        self.parts.server.serve(stop, cron, channels)

    def stage(
        self, folder: AnyPath, *, replace: bool = False, progress: "OnProgress | None" = None
    ) -> "Proposal":
        """Gates a tool's folder and puts it in staging, whether or not it passes."""
        return self._open.intake.stage(Path(folder), replace=replace, progress=progress)

    def staged(self) -> "list[Proposal]":
        return self.parts.staging.proposals()

    def check(self, tool: AnyPath) -> "CheckResult":
        """Gates a folder, or the live or staged tool of that name, and stages nothing."""
        return self._checker().one(str(Path(tool)))

    def gate(
        self, name: str, *, digest: str | None = None, progress: "OnProgress | None" = None
    ) -> "Proposal":
        """Runs a proposal's gates again."""
        return self._open.intake.gate(name, progress, digest=digest)

    def diff(self, name: str, *, digest: str | None = None) -> str:
        """What the proposal would change in the live tool, as a unified diff."""
        return self.parts.staging.diff(self.get_proposal(name, digest=digest))

    def approve(
        self, name: str, *, digest: str | None = None, progress: "OnProgress | None" = None
    ) -> "Proposal":
        """Agrees to install a tool's packages, or to run it unconfined. It does not promote."""
        from workbench.operations import drafting

        return drafting.approve(self._open, name, digest, self.defaults.model, progress)

    def revise(
        self,
        name: str,
        note: str,
        *,
        digest: str | None = None,
        model: str | None = None,
        progress: "OnProgress | None" = None,
        stop: threading.Event | None = None,
    ) -> "RevisedProposal":
        """Sends a proposal back to the model with a note. The result supersedes it."""
        from workbench.operations import drafting

        model = model or self.defaults.model
        made = drafting.revise(
            self._open, name, note, model=model, digest=digest, progress=progress, stop=stop
        )
        return self.parts.staging.as_revised(made)

    def improve(
        self,
        name: str | None = None,
        note: str = "",
        *,
        model: str | None = None,
        progress: "OnProgress | None" = None,
    ) -> "RevisedProposal":
        """Has the model find the cause of recent failures, and stages its fix."""
        from workbench.operations import drafting

        request = replace(self.defaults, model=model or self.defaults.model)
        made = drafting.improve(self._open, name, note, request, progress)
        diagnosis = made.diagnosis
        return self.parts.staging.as_revised(made.proposal, diagnosis.remedy, diagnosis.reason)

    def promote(self, name: str, *, digest: str | None = None, waive: str | None = None) -> str:
        """Commits the proposal and gives the commit. With `digest`, only that very content."""
        return self._open.review.promote(name, digest=digest, waive=waive)

    def reject(self, name: str, reason: str, *, digest: str | None = None) -> str:
        return self._open.review.reject(name, reason, digest=digest)

    def adopt(
        self,
        name: str,
        *,
        digest: str | None = None,
        waive: str | None = None,
        progress: "OnProgress | None" = None,
    ) -> str:
        """Gates and commits a tool that is already live."""
        return self._open.review.adopt(name, waive, digest=digest, progress=progress)

    def rollback(
        self, name: str, *, to: str | None = None, reason: str = "", digest: str | None = None
    ) -> str:
        """Restores an earlier version. With `digest`, only while that one is live."""
        with self._open.staging.locked_at(name, digest):
            return self.parts.ledger.rollback(name, to, reason=reason)

    def retire(self, name: str, *, reason: str = "", digest: str | None = None) -> str:
        with self._open.staging.locked_at(name, digest):
            return self.parts.ledger.retire(name, reason=reason)

    def verify(self, *, signed: bool = False) -> "Verification":
        """Whether each live tool is what the ledger last approved."""
        return self.parts.ledger.verify(signed=signed)

    def log(self, name: str | None = None, **filters: Any) -> "list[Entry]":
        """The ledger, newest first. The filters, those of `workbench log`, are internal."""
        return self.parts.ledger.log(name, **filters)

    def get_proposal(self, name: str, *, digest: str | None = None) -> "Proposal":
        """Internal."""
        from workbench.proposals.rules import require_digest

        require_digest(proposal := self.parts.staging.require(name), digest)
        return proposal

    def unaccepted(self) -> "list[Entry]":
        """Internal: policy's promotions that no person has reviewed."""
        return self.parts.staging.unaccepted()

    def kept(self, name: str | None = None) -> "list[KeptVersion]":
        """Internal: the superseded, rejected and overwritten versions."""
        return self.parts.ledger.kept_versions(name)

    def commit_diff(self, commit: str) -> str:
        """Internal: the patch of one decision."""
        return self.parts.ledger.diff(commit)

    def approval_of(self, name: str, digest: str) -> "Entry | None":
        """Internal: the last decision that approved this version."""
        return self.parts.ledger.approval_of(name, digest)

    def is_builtin(self, name: str) -> bool:
        """Internal."""
        return self.parts.catalog.reserved(name)

    def why_unconfined(self) -> str | None:
        """Internal: why this machine cannot confine code, or None if it can."""
        support = self.parts.sandbox.support()
        return None if support.confined else support.detail

    def new(
        self, name: str, kind: str = "python", description: str = "", parent: Path | None = None
    ) -> "Scaffold":
        """Internal: starts a tool from a working example."""
        from workbench.proposals.scaffolds import scaffold

        parts = self._open
        return scaffold(
            *(parts.workspace, parts.catalog, parts.templates, name, kind, description, parent),
            strict=parts.settings.review.strict,
        )

    def check_all(
        self, paths: Sequence[str], *, watch: bool = False
    ) -> "Iterator[Iterator[CheckResult]]":
        """Internal: one batch of results, and with `watch` another after each save."""
        return self._checker().batches(paths, watch)

    def import_skills(
        self,
        source: str,
        *,
        ref: str | None = None,
        only: Sequence[str] = (),
        replace: bool = False,
    ) -> "Iterator[ImportResult]":
        """Internal: stages Agent Skills from a folder or a git URL, one at a time."""
        from workbench.proposals.importer import Importer

        return Importer(self._open.intake, self.parts.catalog, replace).run(source, ref, only)

    def export(self, name: str, folder: Path, *, replace: bool = False) -> "ExportResult":
        """Internal: writes a live tool as an Agent Skill."""
        from workbench.proposals.exporter import export_tool

        parts = self.parts
        return export_tool(
            *(parts.workspace, parts.catalog, parts.snapshots, parts.staging, parts.templates),
            *(name, folder),
            replace=replace,
        )

    def save_as(self, run_id: str, name: str, *, replace: bool = False) -> "SavedRun":
        """Internal: stages a finished run as a plan tool."""
        from workbench.proposals.save_as.proposal import save_run

        parts = self._open
        return save_run(
            parts.journal,
            parts.catalog,
            parts.templates,
            parts.intake,
            run_id,
            name,
            replace=replace,
        )

    def ingest(
        self,
        paths: Sequence[Path],
        *,
        rebuild: bool = False,
        forget: bool = False,
        on_file: "OnFile | None" = None,
        on_indexed: "OnIndexed | None" = None,
    ) -> "IngestResult":
        """Internal: adds files to the knowledge base."""
        from workbench.operations.ingest import ingest

        return ingest(self._open, paths, rebuild, forget, on_file, on_indexed)

    @cached_property
    def dashboard(self) -> "Dashboard":
        """Internal: what only the review UI needs."""
        from workbench.operations.dashboard import Dashboard

        return Dashboard(self.parts, self.defaults)

    def served_tools(self) -> "ServedTools":
        """Internal: what the MCP server offers."""
        from workbench.operations.served import ServedTools

        return ServedTools(self.parts, self.defaults)

    def quickstart(self) -> "Quickstart":
        """Internal: the tour, in a workspace that `init_quickstart` made."""
        from workbench.quickstart import Quickstart

        return Quickstart(self._open, self.defaults, self.resume)

    @staticmethod
    def init_quickstart(within: Path, folder: Path | None, live: bool) -> tuple[Path, bool]:
        """Internal: the tour's workspace, and whether it is new."""
        from workbench.quickstart import default_folder, prepare

        within = within.expanduser()
        folder = (
            within / folder.expanduser() if folder else default_folder(within, live, _open_parts)
        )
        return folder, prepare(folder, live)

    @staticmethod
    def doctor(path: AnyPath = ".") -> "list[DoctorCheck]":
        """Internal: what this machine offers, and the workspace if there is one."""
        from workbench.operations.doctor import diagnose

        return diagnose(Path(path), _open_parts)

    @staticmethod
    def workspace_for_check(start: Path, paths: Sequence[str]) -> AbstractContextManager[Path]:
        """Internal: where to open a workbench that checks these paths, even outside a workspace."""
        from workbench.proposals.check import workspace_for

        return workspace_for(start, paths)

    @staticmethod
    def parse_plan(source: Path | str) -> Json:
        """Internal: a plan from a file, or from text, in the JSON that people write."""
        from workbench.workspace.loading.json import load_json, read_json

        return read_json(source) if isinstance(source, Path) else load_json(source, "The plan")

    @staticmethod
    def parse_arguments(text: str, label: str) -> dict[str, Json]:
        """Internal: a call's arguments, as a person typed them. An error starts with `label`."""
        from workbench.workspace.loading.json import load_json

        if not isinstance(args := load_json(text, label), dict):
            raise InputError(f"""{label} must be a JSON object, such as {{"path": "q3.csv"}}.""")
        return args

    @property
    def _open(self) -> Parts:
        """The parts, for a method that gates or changes something. Raises after `close`."""
        self.parts.runner.require_open()
        return self.parts

    def _checker(self) -> "Checker":
        from workbench.proposals.check import Checker

        parts = self._open
        return Checker(parts.workspace, parts.catalog, parts.intake, parts.gatekeeper)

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


@contextmanager
def _open_parts(path: Path) -> Iterator[Parts]:
    with Workbench(path, watch=False) as workbench:
        yield workbench.parts
