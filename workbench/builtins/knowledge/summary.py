"""How much the knowledge base holds, kept beside the log so that asking is cheap."""

import json
from dataclasses import astuple, dataclass
from pathlib import Path

from workbench.workspace.display import pluralize
from workbench.workspace.paths import Workspace

LOG = "log.jsonl"
SUMMARY = "summary-1.json"

Stamp = list[int]


def folder_of(workspace: Workspace) -> Path:
    return workspace.state / "knowledge"


def stamp_of(file: Path) -> Stamp | None:
    """Changes whenever the file does."""
    try:
        status = file.stat()
    except (FileNotFoundError, NotADirectoryError):
        return None
    return [status.st_ino, status.st_size, status.st_mtime_ns]


@dataclass(frozen=True)
class Summary:
    documents: int = 0
    notes: int = 0
    indexes: int = 0
    """One for the documents, and one for each owner of notes."""
    bytes: int = 0

    @classmethod
    def cached(cls, folder: Path) -> "Summary | None":
        """None when the log has to be read."""
        if (stamp := stamp_of(folder / LOG)) is None:
            return cls()
        try:
            made_from, figures = json.loads((folder / SUMMARY).read_bytes())
            return cls(*map(int, figures)) if made_from == stamp else None
        except (OSError, ValueError, TypeError):
            return None

    def stored(self, stamp: Stamp | None) -> str:
        return json.dumps([stamp, astuple(self)])

    def __str__(self) -> str:
        size = f"{self.bytes / 1e6:.1f} MB" if self.bytes >= 1e6 else f"{self.bytes / 1e3:.1f} kB"
        return (
            f"{pluralize(self.documents, 'document')} and {pluralize(self.notes, 'note')} "
            f"in {pluralize(self.indexes, 'index', 'indexes')}, {size}"
        )
