"""Runs the gates on tool folders where they lie, once or after every save."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from planner.protocols import Json
from workbench.catalog.cache import CatalogEntry, read_entry
from workbench.catalog.snapshots import digest_of
from workbench.catalog.spec import SkillError
from workbench.errors import InputError
from workbench.gates.report import Report
from workbench.gates.runner import GateRunner
from workbench.proposals.folders import Targets
from workbench.proposals.intake import Intake
from workbench.workspace.paths import Workspace

_POLL_SECONDS = 0.2


@dataclass(frozen=True)
class Checked:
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

    def check(self, folder: Path) -> Checked:
        try:
            if folder.parent in (self.workspace.tools, self.workspace.staging):
                # Staging follows a link to a folder, where the catalog refuses one.
                digest_of(folder)
            return Checked(folder, self.intake.check(folder))
        except InputError as error:
            fault = error if isinstance(error, SkillError) else SkillError(str(error), ".")
            return Checked(folder, self.gates.unreadable(folder, fault))


def saves(targets: Targets) -> Iterator[list[Path]]:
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
