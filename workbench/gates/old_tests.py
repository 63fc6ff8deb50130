"""Runs the live version's tests against a proposal's code, for the replay gate."""

from dataclasses import dataclass, replace

from workbench.errors import WorkbenchError
from workbench.gates.context import GateContext, Version
from workbench.gates.pytest import failure, passing
from workbench.gates.rehearsal import offline
from workbench.gates.report import Finding
from workbench.gates.running import run_tests, variant
from workbench.gates.sources import files_with_tests, is_test
from workbench.gates.workfiles import WorkFiles
from workbench.sandbox.program import TestRun

FIX = "Keep what the live version does. If the change is meant, promote with --waive REASON."


@dataclass(frozen=True)
class OldTests:
    passed: int = 0
    broken: tuple[Finding, ...] = ()
    unusable: int = 0
    """Tests that the live version does not pass under replay either."""
    output: str = ""


def run_old_tests(subject: GateContext, old: Version, work: WorkFiles) -> OldTests:
    if not old.is_code or not files_with_tests(old.folder):
        return OldTests()
    result = _compare(subject, old, work)
    if result.unusable and work.paths and not result.broken:
        # They were written for the empty work folder that the pytest gate gave them.
        again = _compare(subject, old, replace(work, paths=()))
        return again if again.broken or again.unusable < result.unusable else result
    return result


def _compare(subject: GateContext, old: Version, work: WorkFiles) -> OldTests:
    after = _on_new(subject, old, work)
    kept = passing(after)
    if kept and not after.problem and all(case.outcome == "passed" for case in after.cases):
        return OldTests(len(kept))
    try:
        live = offline(subject, old) if old.spec else None
    except WorkbenchError:
        live = None
    if not live:
        return OldTests(len(kept), unusable=len({case.id for case in after.cases} - kept))
    before = run_tests(subject.services, live, work)
    cases = {case.id: case for case in after.cases if case.outcome != "passed"}
    broken = []
    for case in before.cases:
        if case.id in passing(before) - kept:
            reason = after.problem or next(
                (it.message for it in cases.values()), "it does not run."
            )
            now = cases.get(case.id) or replace(case, message=reason)
            broken.append(failure(now, case.file, FIX, "The live version's "))
    unusable = {case.id for case in before.cases} - passing(before) - kept
    return OldTests(len(kept), tuple(broken), len(unusable), after.output)


def _on_new(subject: GateContext, old: Version, work: WorkFiles) -> TestRun:
    """The proposal's own tests and conftest.py are left out, so they have no say."""
    new, snapshots = subject.new, subject.services.snapshots
    if not new.is_code:
        return TestRun([], "", "the proposal has no code that runs.")
    before, after = snapshots.files(old.digest), snapshots.files(new.digest)
    fixtures = {name: data for name, data in before.items() if not name.endswith(".py")}
    tests = {name: data for name, data in before.items() if is_test(name)}
    code = {name: data for name, data in after.items() if not is_test(name)}
    with variant(subject.services, offline(subject, new), fixtures | code | tests) as program:
        return run_tests(subject.services, program, work)
