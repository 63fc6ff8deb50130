"""What a tool's folder holds now. An unchanged folder is not read twice."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from workbench.catalog.folder import FileStamps, read_folder
from workbench.catalog.skill import spec_of
from workbench.catalog.snapshots import Snapshots
from workbench.catalog.spec import SkillError, ToolSpec


@dataclass(frozen=True)
class Reading:
    digest: str
    """Empty when the folder cannot be snapshotted."""
    spec: ToolSpec | None
    error: SkillError | None


class Readings:
    def __init__(self, snapshots: Snapshots) -> None:
        self._snapshots = snapshots
        self._known: dict[tuple[Path, bool], tuple[FileStamps, Reading]] = {}

    def of(self, folder: Path, *, parse: bool = True) -> Reading:
        """Without `parse`, only the digest is found."""
        if known := self._known.get((folder, parse)):
            stamps, reading = known
            if stamps.settled and stamps.unchanged() and self._snapshots.has(reading.digest):
                return reading
        stamps = FileStamps()
        try:
            files = read_folder(folder, stamps)
            digest = self._snapshots.put(files)
        except SkillError as error:
            return Reading("", None, error)
        reading = _reading(digest, files, folder.name) if parse else Reading(digest, None, None)
        self._known[folder, parse] = stamps, reading
        return reading

    def of_snapshot(self, digest: str, name: str) -> Reading:
        return _reading(digest, self._snapshots.files(digest), name)


def _reading(digest: str, files: Mapping[str, bytes], name: str) -> Reading:
    try:
        return Reading(digest, spec_of(files, name), None)
    except SkillError as error:
        return Reading(digest, None, error)
