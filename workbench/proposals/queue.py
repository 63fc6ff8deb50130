"""The review queue: the decisions that a person, or policy, takes on proposals."""

from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime

from planner.names import did_you_mean
from workbench.catalog.registry import Catalog
from workbench.catalog.snapshots import Snapshots
from workbench.errors import InputError
from workbench.gates.runner import GateRunner
from workbench.ledger.entry import POLICY, Entry, trailer_text
from workbench.ledger.ledger import Ledger
from workbench.proposals.intake import Intake, Progress
from workbench.proposals.pins import Pins
from workbench.proposals.proposal import BY_HAND, Origin, Proposal
from workbench.proposals.rules import (
    RefusedError,
    cleared,
    decision,
    details,
    policy_allows,
    require_digest,
)
from workbench.sandbox.agreements import Agreements
from workbench.sandbox.environments import Environments
from workbench.workspace import disk
from workbench.workspace.paths import Workspace
from workbench.workspace.settings.schema import Settings


class Staging(Intake):
    def __init__(
        self,
        workspace: Workspace,
        settings: Settings,
        snapshots: Snapshots,
        catalog: Catalog,
        ledger: Ledger,
        gates: GateRunner,
        environments: Environments,
        agreements: Agreements,
        confined: Callable[[], bool] = lambda: False,
    ) -> None:
        pins = Pins(snapshots, environments, agreements)
        super().__init__(workspace, snapshots, catalog, ledger, gates, pins)
        self._settings = settings
        self._agreements = agreements
        self._confined = confined

    def approve(self, name: str, digest: str | None = None, progress: Progress = None) -> Proposal:
        """Agree to a tool's packages and, where nothing can confine it, to running it.

        A proposal is then gated again. With none of that name, the live tool is meant.
        """
        staged = self.get(name)
        proposal = staged or self.live(name)
        require_digest(proposal, digest)
        if proposal.spec is None:
            message = f"{proposal.name} cannot be read as a tool, so there is nothing to agree to."
            raise RefusedError(f"{message} See: workbench check {proposal.folder}", proposal.report)
        self._agreements.agree(proposal.spec.dependencies)
        if not self._confined():
            # The gates run these same files once their lock has been added.
            pinned = self._pins.pinned(self._readings.of_snapshot(proposal.digest, proposal.name))
            for each in {proposal.digest, pinned}:
                self._agreements.agree_unconfined(each)
        return self.gate(name, progress) if staged else proposal

    def promote(self, name: str, *, digest: str | None = None, waive: str | None = None) -> str:
        """Commit the proposal and make it live. With `digest`, only if it is still that one."""
        with self._store.locked():
            proposal = self.require(name)
            require_digest(proposal, digest)
            return self._promote(proposal, cleared("promote", proposal, waive))

    def commit_message(self, name: str, waive: str | None = None) -> str:
        """What `promote` would commit. It refuses as `promote` does."""
        proposal = self.require(name)
        return self._ledger.message(cleared("promote", proposal, waive), **details(proposal))

    def promote_by_policy(self, name: str) -> str | None:
        """Promote the proposal if it needs no person; otherwise leave it and return None."""
        if self._settings.review.instructions != "auto":
            return None
        with self._store.locked():
            proposal = self.get(name)
            if (
                proposal is None
                or not proposal.digest
                or disk.find_tool_folder(self._workspace.tools, name)
            ):
                return None
            if not policy_allows(proposal, list(self._snapshots.files(proposal.digest))):
                return None
            entry = replace(cleared("promote", proposal, None), reviewer=POLICY)
            return self._promote(proposal, entry)

    def reject(self, name: str, reason: str, *, digest: str | None = None) -> str:
        if not trailer_text(reason):
            raise InputError("A rejection needs a reason, which the waiting runs are told.")
        with self._store.locked():
            proposal = self.require(name)
            require_digest(proposal, digest)
            departure = self._store.departure(proposal.folder, proposal.digest, "rejected")
            return self._ledger.record(decision("reject", proposal, reason=reason), departure)

    def adopt(
        self,
        name: str,
        waive: str | None = None,
        *,
        digest: str | None = None,
        progress: Progress = None,
    ) -> str:
        """Gate and commit a live tool as it stands, with the person as its reviewer."""
        tool = self.live(name)
        name = self._usable(tool.name)
        require_digest(tool, digest)
        if commit := self._ledger.settled(name):
            return commit
        gated = tool
        if tool.digest:
            pinned = self._pins.pinned(self._readings.of_snapshot(tool.digest, name))
            report = self._run_gates(name, pinned, tool.base, tool.folder, progress)
            gated = replace(tool, digest=pinned, report=report)
        entry = cleared("adopt", gated, waive)
        with self._store.locked():
            require_digest(self.live(name), tool.digest)
            if gated.digest != tool.digest:
                self._write_pins(tool.folder, tool.digest, gated.digest)
            commit = self._ledger.record(entry, None, **details(gated))
            if not self._store.folder(name):
                self._store.forget(name)
            return commit

    def adoption_message(self, name: str, digest: str) -> str:
        """What `adopt` would commit. It runs the gates, and refuses as `adopt` does."""
        require_digest(tool := self.live(name), digest)
        gated = replace(tool, report=self.check(tool.folder, origin=tool.origin))
        return self._ledger.message(cleared("adopt", gated, None), **details(gated))

    def live(self, name: str) -> Proposal:
        """A live tool as `adopt` sees it: ungated, with its last approved version as the base."""
        self._ledger.recover()
        if (folder := disk.find_tool_folder(self._workspace.tools, name)) is None:
            hint = did_you_mean(name, disk.listing(self._workspace.tools))
            if self._store.folder(name):
                hint = f" It is staged: promote it with `workbench promote {name}`."
            raise InputError(f"There is no tool '{name}' in {self._workspace.tools}.{hint}")
        reading = self._readings.of(folder)
        unreadable = reading.error if not reading.digest else None
        return Proposal(
            name=folder.name,
            digest=reading.digest,
            folder=folder,
            origin=self._origin_of(folder.name, reading.digest),
            created=datetime.fromtimestamp(folder.lstat().st_mtime, UTC),
            base=self._approved_before(name, reading.digest),
            stale=False,
            report=self._gates.unreadable(folder, unreadable) if unreadable else None,
            spec=reading.spec,
        )

    def unaccepted(self) -> list[Entry]:
        """The live tools that policy promoted and no person has looked at, newest first."""
        entries = self._ledger.unaccepted()
        return [entry for entry in entries if (self._workspace.tools / entry.tool).is_dir()]

    def _origin_of(self, name: str, digest: str) -> Origin:
        """A proposal that was moved into place, or that policy promoted, keeps its origin."""
        if (record := self._store.record(name)) and record.digest == digest:
            return record.origin
        if (entry := self._ledger.approval_of(name, digest)) and not entry.by_person:
            return Origin("create-tool", entry.model, entry.run)
        return BY_HAND

    def _promote(self, proposal: Proposal, entry: Entry) -> str:
        self._usable(proposal.name)
        departure = self._store.departure(proposal.folder, proposal.digest, "promoted")
        return self._ledger.record(entry, departure, **details(proposal))
