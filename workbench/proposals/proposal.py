"""A proposed version of a tool, and where it came from."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from datetime import datetime
from pathlib import Path
from typing import Literal

from planner.protocols import Json
from workbench.catalog.spec import ToolSpec
from workbench.gates.report import Report

OnProgress = Callable[[str], None]
"""Receives a line of text as the gates or a draft make progress."""
OriginKind = Literal["hand", "create-tool", "self_improve", "revise", "import", "run", "sample"]
ProposalState = Literal["passed", "warning", "failed", "waiting", "stale", "ungated"]


@dataclass(frozen=True)
class Origin:
    kind: OriginKind = "hand"
    model: str = ""
    run: str = ""
    reason: str = ""
    """The goal or the failure that it answers."""
    requirements: str = ""
    """What the model was asked to write."""

    @property
    def typed_by_person(self) -> bool:
        return self.kind in ("hand", "sample")


BY_HAND = Origin()


@dataclass(frozen=True)
class Proposal:
    name: str
    digest: str
    """Of the folder as it is now. Empty when the folder cannot be snapshotted."""
    folder: Path
    origin: Origin
    created: datetime
    base: str | None
    """The digest of the live version that it would replace."""
    stale: bool
    """The live version has changed since the gates ran."""
    report: Report | None
    """None until this very digest has been gated."""
    spec: ToolSpec | None
    edited: bool = False
    """Changed in staging since its origin put it there."""

    @property
    def passed(self) -> bool:
        return self.report is not None and self.report.passed

    @property
    def state(self) -> ProposalState:
        """The one word that a queue shows."""
        if self.report is None:
            return "ungated"
        if self.stale:
            return "stale"
        if any(gate.status == "failed" for gate in self.report.gates):
            return "failed"
        return "waiting" if not self.passed else "warning" if self.report.warned else "passed"

    def to_json(self) -> dict[str, Json]:
        report = self.report or Report(digest=self.digest, gates=())
        return {
            "name": self.name,
            "digest": self.digest or None,
            "passed": self.passed,
            "stale": self.stale,
            **report.model_dump(mode="json", exclude={"version", "digest", "base"}),
            "state": self.state,
            "base": self.base,
            "edited": self.edited,
            "origin": asdict(self.origin),
            "created": self.created.isoformat(timespec="seconds"),
            "folder": str(self.folder),
            "type": self.spec and self.spec.type,
            "description": self.spec and self.spec.description,
            "permissions": self.spec and self.spec.permissions.grants(),
            "dependencies": self.spec and list(self.spec.dependencies),
        }


@dataclass(frozen=True)
class RevisedProposal(Proposal):
    """A proposal that the model has just revised or improved."""

    files: tuple[str, ...] = ()
    """Those that differ from the live version."""
    remedy: str = ""
    cause: str = ""

    def to_json(self) -> dict[str, Json]:
        diagnosis = {"remedy": self.remedy, "cause": self.cause} if self.remedy else {}
        return {**super().to_json(), "files": list(self.files), **diagnosis}
