"""Gate: at least one test fails when the body of the tool is emptied."""

import ast

from workbench.display import pluralize
from workbench.gates.analysis.execution import (
    own_tests,
    passing_tests,
    run_tests,
    runnable,
    variant,
)
from workbench.gates.analysis.sources import files_with_tests, parse, tool_functions
from workbench.gates.context import GateContext
from workbench.gates.report import NO_CODE, Finding, Verdict, judge
from workbench.sandbox.program import Program, TestRun

_HOW = "call tool(...) and compare the result with the exact value that is expected."


def check(context: GateContext) -> Verdict:
    if not context.new.is_code:
        return NO_CODE
    if not (files := files_with_tests(context.new.folder)):
        fix = f"Write test_tool.py with `from tool import tool`. In a test_ function, {_HOW}"
        return _fails("The tool has no tests.", "test_tool.py", 1, fix)
    program = context.once(runnable)
    if not isinstance(program, Program):
        return Verdict(program.status, program.summary)
    # First, so that it runs while the pytest gate does.
    with variant(context.services, program, _empty_tool_body(context)) as emptied:
        without_body = run_tests(context.services, emptied)
    real = context.once(own_tests)
    assert isinstance(real, TestRun)
    return _compare(real, without_body, files[0])


def _compare(real: TestRun, without_body: TestRun, file: str) -> Verdict:
    passed = passing_tests(real)
    if detected := passed - passing_tests(without_body):
        return judge([], f"an empty tool fails {len(detected)} of {pluralize(len(passed), 'test')}")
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


def _empty_tool_body(context: GateContext) -> dict[str, bytes]:
    source = parse(context.new.folder, "tool.py")
    for function in tool_functions(source):
        docstring = function.body[:1] if ast.get_docstring(function) else []
        function.body = [*docstring, ast.Pass()]
    files = context.services.snapshots.files(context.new.digest)
    return files | {"tool.py": ast.unparse(source.tree).encode()}
