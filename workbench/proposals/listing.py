"""The proposals as they stand on disk now. Nothing here runs a gate or changes a proposal."""

from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path

from planner.names import canonical, did_you_mean
from workbench.catalog.snapshots import Snapshots
from workbench.catalog.spec import ToolSpec
from workbench.errors import InputError
from workbench.gates.runner import GateRunner
from workbench.ledger.ledger import Ledger
from workbench.proposals.changes import FileChange, compare
from workbench.proposals.proposal import BY_HAND, Proposal
from workbench.proposals.readings import Readings
from workbench.proposals.store import Store
from workbench.workspace import disk
from workbench.workspace.paths import Workspace


class Listing:
    def __init__(
        self, workspace: Workspace, snapshots: Snapshots, ledger: Ledger, gates: GateRunner
    ) -> None:
        self._workspace = workspace
        self._snapshots = snapshots
        self._ledger = ledger
        self._gates = gates
        self._store = Store(workspace, ledger)
        self._readings = Readings(snapshots)

    def proposals(self) -> list[Proposal]:
        """Oldest first."""
        folders = self._store.folders()
        names = disk.listing(self._workspace.tools) if folders else ()
        live = {canonical(name): name for name in sorted(names, reverse=True)}
        found = (self._describe(folder, live) for folder in folders)
        return sorted(filter(None, found), key=lambda proposal: proposal.created)

    def get(self, name: str) -> Proposal | None:
        folder = self._store.folder(name)
        return self._describe(folder) if folder else None

    def require(self, name: str) -> Proposal:
        if proposal := self.get(name):
            return proposal
        hint = did_you_mean(name, (folder.name for folder in self._store.folders()))
        raise InputError(f"No proposal is named '{name}'.{hint} List them with: workbench staged")

    def changes(self, proposal: Proposal) -> list[FileChange]:
        """Each file of the proposal beside that of the live version."""
        versions = (proposal.base, proposal.digest)
        return compare(*(self._snapshots.files(digest) if digest else {} for digest in versions))

    def diff(self, proposal: Proposal) -> str:
        return "".join(change.patch() for change in self.changes(proposal))

    def staged_spec(self, name: str) -> ToolSpec | None:
        if (folder := self._store.folder(name)) is None:
            return None
        return self._readings.of(folder).spec or ToolSpec(
            folder.name, "python", "A proposal that cannot be read yet."
        )

    def rejection(self, name: str) -> str | None:
        """The reviewer's reason, if the last decision was to reject and nothing newer is staged."""
        last = self._ledger.last_decision(name)
        if last is None or last.action != "reject" or self._store.folder(name):
            return None
        return last.reason

    def _describe(self, folder: Path, live: Mapping[str, str] | None = None) -> Proposal | None:
        reading, record = self._readings.of(folder), self._store.record(folder.name)
        try:
            changed = folder.lstat().st_mtime
        except FileNotFoundError:
            return None
        base = self._base(folder.name, live)
        report = record.report if record and record.digest == reading.digest else None
        if reading.error and not reading.digest:
            report = self._gates.unreadable(folder, reading.error)
        return Proposal(
            name=folder.name,
            digest=reading.digest,
            folder=folder,
            origin=record.origin if record else BY_HAND,
            created=record.created if record else datetime.fromtimestamp(changed, UTC),
            base=base,
            stale=record is not None and record.base != base,
            report=report,
            spec=reading.spec,
            edited=record is not None and (record.edited or record.digest != reading.digest),
        )

    def _base(self, name: str, live: Mapping[str, str] | None = None) -> str | None:
        """The live version's digest. `live` has each live tool's spelling, if already listed."""
        if live is None:
            folder = disk.find_tool_folder(self._workspace.tools, name)
        else:
            folder = self._workspace.tools / live[key] if (key := canonical(name)) in live else None
        digest = self._readings.of(folder, parse=False).digest if folder else None
        return self._ledger.changing().get(canonical(name), digest or None)

    def _specs_beside(self, name: str) -> list[ToolSpec]:
        others = [each for each in self._store.folders() if canonical(each.name) != canonical(name)]
        return [spec for folder in others if (spec := self._readings.of(folder).spec)]
