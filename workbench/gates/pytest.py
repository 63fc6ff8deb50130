"""Gate: the tool's own tests pass in the sandbox."""

from collections import Counter

from workbench.gates.context import GateContext
from workbench.gates.report import Finding
from workbench.gates.running import run_tests, runnable, withholds_secrets
from workbench.gates.sources import files_with_tests
from workbench.gates.verdict import Verdict, judge
from workbench.sandbox.program import Program, TestCase, TestRun


def own_tests(subject: GateContext) -> TestRun | Verdict:
    program = subject.once(runnable)
    if subject.new.is_code and not files_with_tests(subject.new.folder):
        return Verdict("skipped", "no tests")
    return run_tests(subject.services, program) if isinstance(program, Program) else program


def check(subject: GateContext) -> Verdict:
    run, spec = subject.once(own_tests), subject.new.spec
    if isinstance(run, Verdict):
        return run
    fix = "Correct the tool, or the test if it expects the wrong thing."
    if spec and withholds_secrets(spec.permissions):
        fix += " With the network on, tests get no variables: use monkeypatch.setenv."
    first = files_with_tests(subject.new.folder)[0]
    failed = [case for case in run.cases if case.outcome in ("failed", "error")]
    findings = [failure(case, first, fix) for case in failed]
    if run.problem:
        fix = "Make the tests load and finish; their output says more."
        findings.append(Finding(message=run.problem, file=first, line=1, fix=fix))
    outcomes = Counter(case.outcome for case in run.cases)
    summary = ", ".join(f"{count} {outcome}" for outcome, count in outcomes.most_common())
    if not subject.services.sandbox.support().confined:
        summary += " (unconfined, as agreed)"
    return judge(findings, summary, run.output)


def failure(case: TestCase, default_file: str, fix: str, prefix: str = "") -> Finding:
    return Finding(
        message=f"{prefix}{case.id.partition('::')[2] or case.id} fails: `{case.message.strip()}`.",
        file=case.file or default_file,
        line=case.line or 1,
        fix=fix,
    )


def passing(run: TestRun) -> set[str]:
    return {case.id for case in run.cases} - {it.id for it in run.cases if it.outcome != "passed"}
