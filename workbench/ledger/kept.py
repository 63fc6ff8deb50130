"""Versions that were superseded, rejected or overwritten. They are moved aside, never deleted."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from planner.names import canonical
from planner.protocols import Json
from workbench.workspace.disk import list_names
from workbench.workspace.paths import Workspace

KeptReason = Literal["superseded", "rejected", "overwritten", "promoted"]
_STAMP = "%Y%m%dT%H%M%S.%f"


@dataclass(frozen=True)
class KeptVersion:
    name: str
    why: str
    date: datetime
    folder: Path

    def to_json(self) -> dict[str, Json]:
        date = self.date.isoformat(timespec="seconds")
        return {"name": self.name, "why": self.why, "date": date, "folder": str(self.folder)}


def kept_root(workspace: Workspace) -> Path:
    return workspace.state / "kept"


def new_kept_path(workspace: Workspace, name: str, why: KeptReason) -> Path:
    """A new path that ends in the tool's name, so that `workbench stage` takes it as it is."""
    return kept_root(workspace) / f"{datetime.now(UTC):{_STAMP}}-{why}" / name


def kept_versions(workspace: Workspace, name: str | None = None) -> list[KeptVersion]:
    """Newest first."""
    versions = []
    for stamped in sorted(list_names(kept_root(workspace)), reverse=True):
        if match := re.fullmatch(r"(\d{8}T\d{6}\.\d{6})-(\w+)", stamped):
            date = datetime.strptime(match[1], _STAMP).replace(tzinfo=UTC)
            place = kept_root(workspace) / stamped
            versions += [
                KeptVersion(each, match[2], date, place / each)
                for each in list_names(place)
                if not each.startswith(".") and canonical(name or each) == canonical(each)
            ]
    return versions
