"""Runs every gate on one snapshot and gathers a report. It stores nothing."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path

from workbench.catalog.spec import SkillError, ToolSpec
from workbench.errors import WorkbenchError
from workbench.gates import (
    changes,
    compile,
    content,
    dependencies,
    duplicates,
    permissions,
    proof,
    pytest,
    replay,
    ruff,
    security,
    skill,
    takeover,
)
from workbench.gates.context import GateContext, Services, Version
from workbench.gates.masking import masked
from workbench.gates.neighbours import declared_secrets
from workbench.gates.report import Finding, GateResult, Report
from workbench.gates.verdict import Verdict, judge

GATES: dict[str, Callable[[GateContext], Verdict]] = {
    "skill": skill.check,
    "compile": compile.check,
    "ruff": ruff.check,
    "security": security.check,
    "permissions": permissions.check,
    "content": content.check,
    "dependencies": dependencies.check,
    "pytest": pytest.check,
    "proof": proof.check,
    "duplicates": duplicates.check,
    "takeover": takeover.check,
    "replay": replay.check,
}


class GateRunner:
    def __init__(self, services: Services) -> None:
        self._services = services

    def run(
        self,
        name: str,
        digest: str,
        *,
        base: str | None,
        staged: Callable[[], Sequence[ToolSpec]] = tuple,
        folder: Path | None = None,
        progress: Callable[[str], None] | None = None,
    ) -> Report:
        """`base` is the live version's digest, and `folder` is where the snapshot came from."""
        snapshots = self._services.snapshots
        for each in filter(None, (digest, base)):
            snapshots.files(each)  # Raises if it is missing or damaged.
        new = Version.read(snapshots, name, digest)
        old = Version.read(snapshots, name, base) if base else None
        subject = GateContext(self._services, new, old, staged, folder)
        if new.is_code:
            self._services.sandbox.preload(pytest=True)
        with ThreadPoolExecutor(len(GATES), "gate") as pool:
            running = [pool.submit(_run_gate, gate, subject) for gate in GATES]
            for finished in as_completed(running):
                if progress:
                    progress(f"{finished.result().name}: {finished.result().status}")
        return Report(
            digest=digest,
            base=base,
            gates=tuple(each.result() for each in running),
            widened=changes.widened(subject),
            reaches=changes.reaches(subject),
            signature_changes=changes.signature_changes(subject),
        )

    def unreadable(self, folder: Path, error: SkillError) -> Report:
        """The report on a folder of which no snapshot can be taken. It has no digest."""
        failing = "content" if (folder / error.file).is_symlink() else "skill"
        failed = judge([skill.finding_of(error)])
        skipped = Verdict("skipped", "the folder cannot be read")
        gates = (_result(gate, failed if gate == failing else skipped) for gate in GATES)
        return Report(digest="", gates=tuple(gates))


def _run_gate(name: str, subject: GateContext) -> GateResult:
    try:
        verdict = subject.once(GATES[name])
    except (WorkbenchError, OSError, RecursionError) as error:
        # A gate that could not finish has vouched for nothing.
        problem = f"The {name} gate could not finish: {error}"
        verdict = judge([Finding(message=problem, fix="Remove the cause and run the gates again.")])
    return _result(name, masked(verdict, subject.once(declared_secrets)))


def _result(name: str, verdict: Verdict) -> GateResult:
    return GateResult(name=name, **vars(verdict))
