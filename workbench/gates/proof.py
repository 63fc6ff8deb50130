"""Gate: the tests prove something, in that one of them notices when the tool does nothing."""

import ast

from workbench.gates.context import GateContext
from workbench.gates.pytest import own_tests, passing
from workbench.gates.report import Finding
from workbench.gates.running import run_tests, runnable, variant
from workbench.gates.sources import files_with_tests, parse, tool_functions
from workbench.gates.verdict import NO_CODE, Verdict, judge
from workbench.sandbox.program import Program, TestRun
from workbench.workspace.display import counted

_HOW = "call tool(...) and compare the result with the exact value that is expected."


def check(subject: GateContext) -> Verdict:
    if not subject.new.is_code:
        return NO_CODE
    if not (files := files_with_tests(subject.new.folder)):
        fix = f"Write test_tool.py with `from tool import tool`. In a test_ function, {_HOW}"
        return _fails("The tool has no tests.", "test_tool.py", 1, fix)
    program = subject.once(runnable)
    if not isinstance(program, Program):
        return Verdict(program.status, program.summary)
    # First, so that it runs while the pytest gate does.
    with variant(subject.services, program, _emptied(subject)) as hollow:
        without_body = run_tests(subject.services, hollow)
    real = subject.once(own_tests)
    assert isinstance(real, TestRun)
    return _compare(real, without_body, files[0])


def _compare(real: TestRun, without_body: TestRun, file: str) -> Verdict:
    passed = passing(real)
    if telling := passed - passing(without_body):
        return judge([], f"an empty tool fails {len(telling)} of {counted(len(passed), 'test')}")
    if real.problem or any(case.outcome in ("failed", "error") for case in real.cases):
        return Verdict("skipped", "the tests must pass first")
    if not real.cases:
        return _fails("No test was found.", file, 1, f"In a function named test_..., {_HOW}")
    first = real.cases[0]
    place = (first.file or file, first.line or 1)
    if not passed:
        problem = "Every test is skipped or expected to fail."
        return _fails(problem, *place, "Remove the skip, so that a test really runs the tool.")
    problem = "The tests still pass when the body of tool() is emptied, so they prove nothing."
    return _fails(problem, *place, f"In at least one test, {_HOW}")


def _fails(problem: str, file: str, line: int, fix: str) -> Verdict:
    return judge([Finding(message=problem, file=file, line=line, fix=fix)], "proves nothing")


def _emptied(subject: GateContext) -> dict[str, bytes]:
    source = parse(subject.new.folder, "tool.py")
    for function in tool_functions(source):
        docstring = function.body[:1] if ast.get_docstring(function) else []
        function.body = [*docstring, ast.Pass()]
    files = subject.services.snapshots.files(subject.new.digest)
    return files | {"tool.py": ast.unparse(source.tree).encode()}
