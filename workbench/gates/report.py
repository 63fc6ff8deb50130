"""What the gates say about one digest. Stored as JSON, so fields are only ever added."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

from planner.protocols import Json

GateStatus = Literal["passed", "warning", "failed", "waiting", "skipped"]


class Record(BaseModel):
    model_config = ConfigDict(frozen=True)


class Finding(Record):
    message: str
    file: str = ""
    """Relative to the tool's folder."""
    line: int | None = None
    fix: str = ""
    severity: Literal["error", "warning"] = "error"

    def __str__(self) -> str:
        place = f"{self.file}:{self.line}" if self.line else self.file
        return " ".join(part for part in (place and f"{place}:", self.message, self.fix) if part)


class ReplayedCall(Record):
    args: dict[str, Json]
    verdict: Literal["unchanged", "fixed", "differs", "broken", "still failing", "not replayable"]
    old: Json = None
    new: Json = None
    old_error: str | None = None
    new_error: str | None = None
    files: tuple[str, ...] = ()
    """Work files that the two versions left in different states."""


class GateResult(Record):
    name: str
    status: GateStatus
    """`waiting` needs a person's agreement first; `skipped` does not apply or could not start."""
    summary: str = ""
    findings: tuple[Finding, ...] = ()
    output: str = ""
    """What the tests or the linter printed."""
    calls: tuple[ReplayedCall, ...] = ()


class Report(Record):
    version: int = 1
    digest: str
    base: str | None = None
    """The digest of the live version that it was judged against."""
    gates: tuple[GateResult, ...]
    widened: tuple[str, ...] = ()
    """Grants that the live version does not have."""
    reaches: dict[str, tuple[str, ...]] = {}
    """The grants of every tool that it calls, directly or not."""
    signature_changes: tuple[str, ...] = ()

    @property
    def passed(self) -> bool:
        return not any(gate.status in ("failed", "waiting") for gate in self.gates)

    @property
    def warned(self) -> bool:
        return any(gate.status == "warning" for gate in self.gates)
