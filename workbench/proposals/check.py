"""Finds tool folders by path or name, and gates them in place, once or after every save."""

import os
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from planner.names import did_you_mean
from planner.protocols import Json
from workbench.catalog.cache import CatalogEntry, read_entry
from workbench.catalog.registry import Catalog
from workbench.catalog.snapshots import digest_of, is_ignored
from workbench.catalog.spec import SkillError, holds_builtins
from workbench.errors import InputError
from workbench.gates.report import Report
from workbench.gates.runner import GateRunner
from workbench.proposals.intake import Intake
from workbench.workspace import disk
from workbench.workspace.paths import Workspace

_MAX_DEPTH = 8
_NEVER_SEARCHED = {"node_modules", ".workbench"}

_POLL_SECONDS = 0.2


def is_skill(folder: Path) -> bool:
    try:
        return any(name.lower() == "skill.md" for name in disk.list_names(folder))
    except OSError:
        return False


def skills_in(folder: Path, depth: int = _MAX_DEPTH) -> Iterator[Path]:
    """Each folder with a Skill.md, from this one down. A link is listed but never searched."""
    if is_skill(folder):
        yield folder
    elif depth and (depth == _MAX_DEPTH or not folder.is_symlink()) and os.access(folder, os.R_OK):
        for name in sorted(disk.list_names(folder)):
            if not is_ignored(name) and name not in _NEVER_SEARCHED and (folder / name).is_dir():
                yield from skills_in(folder / name, depth - 1)


@contextmanager
def workspace_for(start: Path, paths: Sequence[str]) -> Iterator[Path]:
    """The workspace at `start`, else the one that holds a path, else a temporary empty one."""
    root = None
    for each in (start, *(p if p.is_dir() else p.parent for p in map(Path, paths))):
        with suppress(InputError):
            root = Workspace.find(each).root
            break
    if root or not (start.is_dir() and (paths or is_skill(Path.cwd()))):
        yield root or start
        return
    with tempfile.TemporaryDirectory(prefix="workbench-check-") as scratch:
        Workspace.at(Path(scratch)).tools.mkdir(parents=True)
        yield Path(scratch)


class CheckTargets:
    """Resolves the arguments of `check`. A git hook passes files, most of which are in no tool."""

    def __init__(self, workspace: Workspace, catalog: Catalog, given: Sequence[str]) -> None:
        self._workspace, self._catalog, self._given = workspace, catalog, given
        self._parents = (workspace.tools, workspace.staging)
        self._clone = holds_builtins(workspace)

    def folders(self) -> list[Path]:
        if self._given:
            found = [folder for each in self._given for folder in self._resolve(each)]
        else:
            here = self._enclosing_tool(Path.cwd())
            found = [here] if here else self._tools_in(self._workspace.tools)
        return [folder for folder in dict.fromkeys(found) if not self._is_builtin(folder)]

    def _resolve(self, given: str) -> list[Path]:
        path = Path(given).expanduser()
        # The last part is not resolved, as a tool folder that is a link has to be reported.
        linked = path.is_symlink()
        path = path.parent.resolve() / path.name if linked else Path(os.path.realpath(path))
        if not disk.path_exists(path):
            return [self._by_name(given)]
        if enclosing := self._enclosing_tool(path):
            return [enclosing]
        if path in (self._workspace.root, *self._parents):
            return self._tools_in(path if path in self._parents else self._workspace.tools)
        if not path.is_dir():
            return []
        found = list(skills_in(path))
        if found or (path / "tool.py").exists() or (path / "plan.json").exists():
            return found or [path]
        raise InputError(f"There is no Skill.md in {given} or below it.")

    def _by_name(self, name: str) -> Path:
        for parent in self._parents:
            if folder := disk.find_tool_folder(parent, name):
                return folder
        if self._catalog.is_reserved(name):
            raise InputError(f"'{name}' is built in, so there is nothing of yours to check.")
        known = [each for parent in self._parents for each in disk.list_names(parent)]
        raise InputError(f"There is no file, folder or tool '{name}'.{did_you_mean(name, known)}")

    def _enclosing_tool(self, path: Path) -> Path | None:
        """The tool folder that is this path or holds it."""
        chain = (path, *path.parents)
        for folder in chain:
            if folder.parent in self._parents:
                return folder if _may_be_tool(folder) else None
        for folder in chain:
            if folder == self._workspace.root:
                break
            if is_skill(folder):
                return folder
            if (folder / ".git").exists():
                break
        return None

    def _tools_in(self, parent: Path) -> list[Path]:
        return list(
            filter(_may_be_tool, (parent / name for name in sorted(disk.list_names(parent))))
        )

    def _is_builtin(self, folder: Path) -> bool:
        own = self._clone and folder.parent == self._workspace.tools
        return own and self._catalog.is_reserved(folder.name)


def _may_be_tool(folder: Path) -> bool:
    if folder.name.startswith(".") or is_ignored(folder.name):
        return False
    return folder.is_symlink() or not all(map(is_ignored, disk.list_names(folder)))


@dataclass(frozen=True)
class CheckResult:
    folder: Path
    report: Report

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def digest(self) -> str:
        return self.report.digest

    @property
    def passed(self) -> bool:
        return self.report.passed

    def to_json(self) -> dict[str, Json]:
        return {
            "name": self.name,
            "folder": str(self.folder),
            "passed": self.passed,
            **self.report.model_dump(mode="json", exclude={"version"}),
        }


@dataclass(frozen=True)
class FolderChecker:
    workspace: Workspace
    catalog: Catalog
    intake: Intake
    gates: GateRunner

    def one(self, given: str) -> CheckResult:
        folders = CheckTargets(self.workspace, self.catalog, [given]).folders()
        if len(folders) != 1:
            raise InputError(f"{given} holds {len(folders)} tools. Give one tool's name or folder.")
        return self._check(folders[0])

    def batches(self, given: Sequence[str], watch: bool) -> Iterator[Iterator[CheckResult]]:
        targets = CheckTargets(self.workspace, self.catalog, given)
        for folders in _watch(targets) if watch else [targets.folders()]:
            yield map(self._check, folders)

    def _check(self, folder: Path) -> CheckResult:
        try:
            if folder.parent in (self.workspace.tools, self.workspace.staging):
                # Intake would follow a link to a folder, but the catalog refuses one.
                digest_of(folder)
            return CheckResult(folder, self.intake.check(folder))
        except InputError as error:
            fault = error if isinstance(error, SkillError) else SkillError(str(error), ".")
            return CheckResult(folder, self.gates.unreadable(folder, fault))


def _watch(targets: CheckTargets) -> Iterator[list[Path]]:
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
            now = before if before and before.is_current() else read_entry(folder, before)
            entries[folder] = now
            if before and _content(before) == _content(now) != checked.get(folder):
                checked[folder] = _content(now)
                ready.append(folder)
        if ready:
            yield ready


def _content(entry: CatalogEntry) -> object:
    return entry.digest or entry.fault
