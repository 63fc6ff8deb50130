"""What one reading of a tool's folder found."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from planner.names import canonical
from workbench.catalog.folder import read_folder, tree_id
from workbench.catalog.snapshots import Snapshots
from workbench.catalog.spec import SkillError, ToolSpec
from workbench.catalog.stamps import Stamps

Fault = tuple[str, str, int | None, str]
"""The arguments of a SkillError."""


@dataclass(frozen=True, slots=True)
class CatalogEntry:
    folder: Path
    stamps: Stamps
    digest: str | None = None
    spec: ToolSpec | None = None
    fault: Fault | None = None
    """With neither a spec nor a fault, the folder holds no file that counts."""
    label: tuple[str, str, str] | None = None
    """The name, type and description of a broken tool, as far as its header gives them."""

    def current(self) -> bool:
        return self.stamps.settled and self.stamps.unchanged()


def read_entry(
    folder: Path, before: CatalogEntry | None, snapshots: Snapshots | None = None
) -> CatalogEntry:
    """Keeps a snapshot of the very bytes that it read, if it is given `snapshots`."""
    stamps = Stamps()
    try:
        files = read_folder(folder, stamps)
    except SkillError as error:
        return CatalogEntry(folder, stamps, fault=_fault(error))
    if not files:
        return CatalogEntry(folder, stamps)
    digest = tree_id(files)
    if snapshots and not snapshots.has(digest):
        snapshots.put(files)
    if before and before.digest == digest:
        return replace(before, stamps=stamps)
    return entry_of(files, digest, folder, stamps)


def entry_of(files: Mapping[str, bytes], digest: str, folder: Path, stamps: Stamps) -> CatalogEntry:
    # A listing that the cache answers never needs the parsers.
    from workbench.catalog.skill import header_of, spec_of

    try:
        return CatalogEntry(folder, stamps, digest, spec_of(files, folder.name))
    except SkillError as error:
        fault = _fault(error)
    except Exception as error:
        # Whatever one folder holds, the other tools must still be listed.
        problem = f"Workbench failed to read it ({type(error).__name__}: {error})."
        return CatalogEntry(
            folder, stamps, digest, fault=(problem, ".", None, "Please report this.")
        )
    try:
        fields, _ = header_of(files)
    except SkillError:
        return CatalogEntry(folder, stamps, digest, fault=fault)
    name, kind, description = (
        value if isinstance(value := fields.get(key), str) else ""
        for key in ("name", "type", "description")
    )
    name = name if canonical(name) == canonical(folder.name) else folder.name
    kind = kind or ("python" if "tool.py" in files else "")
    return CatalogEntry(folder, stamps, digest, fault=fault, label=(name, kind, description[:4096]))


def _fault(error: SkillError) -> Fault:
    return error.problem, error.file, error.line, error.fix
