"""The tour for a new user: a fresh workspace, a sample plan, and a sample tool to review."""

import json
import shutil
from collections.abc import Callable
from dataclasses import replace
from itertools import count
from pathlib import Path

from workbench.catalog.snapshots import digest_of
from workbench.errors import InputError
from workbench.ledger.repository import run_git
from workbench.ledger.setup import init_workspace
from workbench.operations.doctor import OpenParts
from workbench.proposals.proposal import Origin, Proposal
from workbench.runs.events import Progress
from workbench.runs.journal import new_run_id
from workbench.runs.records import Run, RunRequest
from workbench.wiring.parts import Parts
from workbench.workspace.loading.json import read_json
from workbench.workspace.paths import TEMPLATES, Workspace
from workbench.workspace.templates import Templates

DEFAULT_FOLDER = "workbench-quickstart"
TOOL = "find-subscriptions"
DATA = "statement.csv"
_SAMPLES = TEMPLATES / "quickstart"
_MARKER = Path(".workbench/quickstart.json")
_FORMAT = 1


def default_folder(within: Path, open_parts: OpenParts) -> Path:
    """The first that is free, or that holds a quickstart which is unfinished."""
    names = (DEFAULT_FOLDER + f"-{number}" * (number > 1) for number in count(1))
    folders = (within / name for name in names)
    return next(it for it in folders if _is_free(it) or _is_unfinished(it, open_parts))


def prepare(folder: Path) -> bool:
    """Makes the workspace, with a repository of its own. False if an earlier quickstart did."""
    fresh = _is_free(folder)
    if not (fresh or (folder / _MARKER).is_file()):
        raise InputError(
            f"{folder} is in use, and the quickstart never writes among other files. "
            "Name a new or empty folder, or add a workspace to this one with: workbench init"
        )
    if fresh:
        # The marker is written first, so that a quickstart killed later can be resumed.
        try:
            Workspace.at(folder).state_folder()
        except OSError as error:
            raise InputError(f"Cannot make {folder}: {error.strerror}. Name another.") from None
        (folder / _MARKER).write_text(json.dumps({"format": _FORMAT, "run": new_run_id()}) + "\n")
    workspace = init_workspace(folder, Templates(), own_repository=True)
    if not (workspace.files / DATA).exists():
        shutil.copyfile(_SAMPLES / DATA, workspace.files / DATA)
    return fresh


class Quickstart:
    """The steps of the tour. Each is idempotent."""

    tool, data = TOOL, DATA

    def __init__(self, parts: Parts, defaults: RunRequest, resume: Callable[..., Run]) -> None:
        self._parts, self._defaults, self._resume = parts, defaults, resume
        self._run_id = _run_of(self._parts.workspace.root)
        sample = read_json(_SAMPLES / "plan.json")
        self.goal: str = sample["goal"]
        self._plan = sample["plan"]

    def propose(self) -> Proposal | None:
        """Takes the sample through the gates. None once it has been decided on."""
        intake = self._parts.intake
        if proposal := intake.staging.get(TOOL):
            return intake.gate(TOOL) if proposal.state in ("ungated", "stale") else proposal
        if self._parts.ledger.last_decision(TOOL) or self._parts.catalog.get(TOOL):
            return None
        origin = Origin("sample", run=self._run_id, reason=self.goal)
        return intake.stage(_SAMPLES / TOOL, origin=origin)

    def advance(self, progress: Progress | None = None) -> Run:
        """Runs the plan until it parks or ends."""
        request = replace(self._defaults, goal=self.goal, plan=self._plan)
        self._parts.runner.create(request, self._run_id)
        run = self._resume(self._run_id, progress=progress)
        if run.waiting and run.waiting.reason == "interrupted":
            # The sample only reads, so running it again is harmless.
            run = self._resume(self._run_id, retry=True, progress=progress)
        return run

    def is_own_sample(self, proposal: Proposal) -> bool:
        """Only the shipped content may be promoted without a person."""
        return proposal.digest == digest_of(_SAMPLES / TOOL)

    def promote(self, proposal: Proposal) -> str:
        if proposal.state == "waiting":
            self._parts.review.approve(TOOL, proposal.digest)
        return self._parts.review.promote(TOOL, digest=proposal.digest)

    def is_staged(self) -> bool:
        return self._parts.staging.get(TOOL) is not None

    def next_steps(self, run: Run, place: str, scripts: str | None) -> str:
        """`place` is the workspace, and `scripts` a folder to put on PATH, quoted for a shell."""
        outcome: str = run.status if run.finished else "waiting"
        if outcome == "failed" and self._parts.staging.rejection(TOOL) is not None:
            outcome = "rejected"
        render = self._parts.templates.render
        return render("quickstart/next.j2", outcome=outcome, place=place, scripts=scripts)

    def git_log(self) -> list[str]:
        root = self._parts.workspace.root
        options = ("--format=%h %s", "--no-show-signature", "-n", "20")
        return run_git(root, "log", *options).decode(errors="replace").splitlines()


def _is_free(folder: Path) -> bool:
    if folder.is_dir():
        return not any(folder.iterdir())
    return not (folder.exists() or folder.is_symlink())


def _is_unfinished(folder: Path, open_parts: OpenParts) -> bool:
    if not (folder / _MARKER).is_file():
        return False
    with open_parts(folder) as parts:
        try:
            return not parts.runner.get(_run_of(folder)).finished
        except InputError:
            return not parts.runner.runs(limit=1)


def _run_of(folder: Path) -> str:
    match read_json(folder / _MARKER):
        case {"format": int(written), "run": str(run)} if written == _FORMAT:
            return run
    raise InputError(
        f"{folder / _MARKER} is damaged, or from a newer Workbench. Name a new folder instead."
    )
