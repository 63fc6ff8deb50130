"""The tool folders on disk, each read again only when it has changed."""

import os
from pathlib import Path

from planner.names import canonical
from workbench.catalog.cache import load_entries, save_entries
from workbench.catalog.entries import CatalogEntry, read_entry
from workbench.catalog.folder import skipped
from workbench.catalog.snapshots import Snapshots
from workbench.catalog.stamps import Stamps
from workbench.errors import InputError
from workbench.workspace.paths import Workspace


def may_hold_a_tool(name: str) -> bool:
    """Whether the name is that of one visible entry of the tools folder."""
    return name[:1] not in ("", ".") and "/" not in name and not skipped(name)


class Shelf:
    """Not thread-safe: the catalog holds the lock."""

    def __init__(self, workspace: Workspace, snapshots: Snapshots) -> None:
        self.root = str(workspace.tools)
        self.readings = 0
        """How many times a folder has been read, or looked for."""
        self._workspace = workspace
        self._snapshots = snapshots
        self._cache = workspace.state / "cache" / "catalog"
        self._entries: dict[str, CatalogEntry] = {}
        self._listed = Stamps(settled=False)
        self._names: set[str] = set()
        self._spellings: dict[str, list[str]] = {}
        self._recalled = self._unsaved = False

    def entry(self, folder: str, *, keep: bool = False) -> CatalogEntry | None:
        """The folder as it is now, or None if it holds no tool. `keep` ensures its snapshot."""
        entry = self._entries.get(folder)
        if entry is None or not entry.current() or (keep and not self._kept(entry)):
            self.readings += 1
            if not os.path.isdir(folder) and not os.path.islink(folder):  # noqa: PTH112, PTH114
                self._unsaved |= self._entries.pop(folder, None) is not None
                return None
            entry = read_entry(Path(folder), entry, self._snapshots if keep else None)
            self._entries[folder] = entry
            self._unsaved |= entry.digest is not None
        return entry if entry.spec or entry.fault else None

    def spellings(self) -> dict[str, list[str]]:
        """The names in the tools folder, by their canonical name."""
        if self._listed.settled and self._listed.unchanged():
            return self._spellings
        listed = Stamps()
        try:
            # The slash makes a link to the tools folder count as the folder.
            listed.take(f"{self.root}/")
            names = set(os.listdir(self.root))  # noqa: PTH208
        except (FileNotFoundError, NotADirectoryError):
            names, listed.settled = set(), False
        except OSError as error:
            fix = "Check its permissions."
            raise InputError(f"Cannot list {self.root}: {error.strerror}. {fix}") from error
        for name in names ^ self._names:
            if may_hold_a_tool(name):
                key = canonical(name)
                if found := sorted(set(self._spellings.pop(key, ())) ^ {name}):
                    self._spellings[key] = found
                if name not in names:
                    self._unsaved |= self._entries.pop(f"{self.root}/{name}", None) is not None
        self._names, self._listed = names, listed
        return self._spellings

    def recall(self) -> None:
        """Loads what other processes have read. Only a full listing is worth that."""
        if not self._recalled:
            self._entries = load_entries(self._cache) | self._entries
            self._recalled, self._unsaved = True, False

    def remember(self) -> None:
        if self._unsaved and os.access(self._workspace.root, os.W_OK):
            self._unsaved = False
            try:
                self._workspace.state_folder("cache")
            except OSError:
                return
            entries = self._entries.values()
            save_entries(self._cache, (each for each in entries if each.stamps.unchanged()))

    def _kept(self, entry: CatalogEntry) -> bool:
        return entry.digest is None or self._snapshots.has(entry.digest)
