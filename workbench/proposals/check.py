"""Runs the gates on tool folders where they lie, once or after every save."""

import os
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from planner.names import did_you_mean
from planner.protocols import Json
from workbench.catalog.builtins import holds_builtins
from workbench.catalog.cache import CatalogEntry, read_entry
from workbench.catalog.folder import is_ignored
from workbench.catalog.registry import Catalog
from workbench.catalog.snapshots import digest_of
from workbench.catalog.spec import SkillError
from workbench.errors import InputError
from workbench.gates.report import Report
from workbench.gates.runner import GateRunner
from workbench.proposals.intake import Intake
from workbench.workspace import disk
from workbench.workspace.paths import Workspace

_DEEPEST = 8
_NEVER_SEARCHED = {"node_modules", ".workbench"}


def is_skill(folder: Path) -> bool:
    try:
        return any(name.lower() == "skill.md" for name in disk.listing(folder))
    except OSError:
        return False


def skills_in(folder: Path, depth: int = _DEEPEST) -> Iterator[Path]:
    """Each folder with a Skill.md, from this one down. A link is listed but never searched."""
    if is_skill(folder):
        yield folder
    elif depth and (depth == _DEEPEST or not folder.is_symlink()) and os.access(folder, os.R_OK):
        for name in sorted(disk.listing(folder)):
            if not is_ignored(name) and name not in _NEVER_SEARCHED and (folder / name).is_dir():
                yield from skills_in(folder / name, depth - 1)


class CheckTargets:
    """What the arguments of `check` mean. A hook passes files, most of them in no tool."""

    def __init__(self, workspace: Workspace, catalog: Catalog, given: Sequence[str]) -> None:
        self._workspace, self._catalog, self._given = workspace, catalog, given
        self._shelves = (workspace.tools, workspace.staging)
        self._clone = holds_builtins(workspace)

    def folders(self) -> list[Path]:
        if self._given:
            found = [folder for each in self._given for folder in self._meant(each)]
        else:
            here = self._holder(Path.cwd())
            found = [here] if here else self._shelf(self._workspace.tools)
        return [folder for folder in dict.fromkeys(found) if not self._is_builtin(folder)]

    def _meant(self, given: str) -> list[Path]:
        path = Path(given).expanduser()
        # The last part is not resolved, as a tool folder that is a link has to be reported.
        linked = path.is_symlink()
        path = path.parent.resolve() / path.name if linked else Path(os.path.realpath(path))
        if not disk.present(path):
            return [self._named(given)]
        if holder := self._holder(path):
            return [holder]
        if path in (self._workspace.root, *self._shelves):
            return self._shelf(path if path in self._shelves else self._workspace.tools)
        if not path.is_dir():
            return []
        found = list(skills_in(path))
        if found or (path / "tool.py").exists() or (path / "plan.json").exists():
            return found or [path]
        raise InputError(f"There is no Skill.md in {given} or below it.")

    def _named(self, name: str) -> Path:
        for shelf in self._shelves:
            if folder := disk.find_tool_folder(shelf, name):
                return folder
        if self._catalog.reserved(name):
            raise InputError(f"'{name}' is built in, so there is nothing of yours to check.")
        known = [each for shelf in self._shelves for each in disk.listing(shelf)]
        raise InputError(f"There is no file, folder or tool '{name}'.{did_you_mean(name, known)}")

    def _holder(self, path: Path) -> Path | None:
        """The tool folder that is this path or holds it."""
        chain = (path, *path.parents)
        for folder in chain:
            if folder.parent in self._shelves:
                return folder if _may_be_tool(folder) else None
        for folder in chain:
            if folder == self._workspace.root:
                break
            if is_skill(folder):
                return folder
            if (folder / ".git").exists():
                break
        return None

    def _shelf(self, shelf: Path) -> list[Path]:
        return list(filter(_may_be_tool, (shelf / name for name in sorted(disk.listing(shelf)))))

    def _is_builtin(self, folder: Path) -> bool:
        own = self._clone and folder.parent == self._workspace.tools
        return own and self._catalog.reserved(folder.name)


def _may_be_tool(folder: Path) -> bool:
    if folder.name.startswith(".") or is_ignored(folder.name):
        return False
    return folder.is_symlink() or not all(map(is_ignored, disk.listing(folder)))


_POLL_SECONDS = 0.2


@dataclass(frozen=True)
class CheckResult:
    folder: Path
    report: Report

    def to_json(self) -> dict[str, Json]:
        return {
            "name": self.folder.name,
            "folder": str(self.folder),
            "passed": self.report.passed,
            **self.report.model_dump(mode="json", exclude={"version"}),
        }


@dataclass(frozen=True)
class Checker:
    workspace: Workspace
    intake: Intake
    gates: GateRunner

    def check(self, folder: Path) -> CheckResult:
        try:
            if folder.parent in (self.workspace.tools, self.workspace.staging):
                # Staging follows a link to a folder, where the catalog refuses one.
                digest_of(folder)
            return CheckResult(folder, self.intake.check(folder))
        except InputError as error:
            fault = error if isinstance(error, SkillError) else SkillError(str(error), ".")
            return CheckResult(folder, self.gates.unreadable(folder, fault))


def saves(targets: CheckTargets) -> Iterator[list[Path]]:
    """Every folder at first, and then for ever those whose content has changed and settled."""
    folders = targets.folders()
    entries = {folder: read_entry(folder, None) for folder in folders}
    checked = {folder: _content(entry) for folder, entry in entries.items()}
    yield folders
    while True:
        time.sleep(_POLL_SECONDS)
        try:
            folders = targets.folders()
        except InputError:
            continue  # An editor that saves by renaming leaves no file for a moment.
        ready = []
        for folder in folders:
            before = entries.get(folder)
            now = before if before and before.current() else read_entry(folder, before)
            entries[folder] = now
            if before and _content(before) == _content(now) != checked.get(folder):
                checked[folder] = _content(now)
                ready.append(folder)
        if ready:
            yield ready


def _content(entry: CatalogEntry) -> object:
    return entry.digest or entry.fault
