"""Gate: Skill.md can be read, and agrees with the code or plan beside it."""

import re
from collections.abc import Iterator
from pathlib import Path

from planner.check import check_plan
from planner.errors import PlanError
from planner.names import canonical, did_you_mean
from workbench.catalog.hints import read_hints
from workbench.catalog.skill import read_header
from workbench.catalog.spec import SkillError, ToolSpec
from workbench.errors import InputError
from workbench.gates.analysis.callees import DescribedTools, find_spec, read_plan
from workbench.gates.analysis.sources import line_of, read_any_text
from workbench.gates.context import GateContext
from workbench.gates.report import Finding, Verdict, judge
from workbench.workspace.formats.text import line_at


def check(context: GateContext) -> Verdict:
    if not (spec := context.new.spec):
        assert context.new.problem
        return judge([finding_of(context.new.problem)])
    findings = list(_header(context, spec))
    findings += [
        Finding(message=message, file=file, line=line or 1, fix=fix, severity="warning")
        for message, file, line, fix in spec.notices
    ]
    if spec.type == "python":
        findings += _hints(context.new.folder, spec)
    elif spec.type == "plan":
        findings += _plan(context, spec)
    return judge(findings)


def finding_of(error: SkillError) -> Finding:
    fix = error.fix or "Correct it and try again."
    return Finding(message=error.problem, file=error.file, line=error.line or 1, fix=fix)


def _at(folder: Path, spec: ToolSpec, key: str, problem: str, fix: str) -> Finding:
    line = line_of(folder / spec.skill_file, f"{key}:", key)
    return Finding(message=problem, file=spec.skill_file, line=line, fix=fix)


def _header(context: GateContext, spec: ToolSpec) -> Iterator[Finding]:
    folder = context.new.folder
    if context.services.catalog.is_reserved(spec.name):
        problem = f"{spec.name} is the name of a built-in tool."
        yield _at(folder, spec, "name", problem, "Choose another name.")
    if spec.type in ("instruction", "prompt") and not spec.body.strip():
        problem = f"The body is empty, and it is all that a tool of type {spec.type} has."
        yield _at(folder, spec, "description", problem, "Write the text below the header.")
    for name in spec.permissions.tools:
        if not find_spec(context, name):
            hint = did_you_mean(name, (tool.name for tool in context.services.catalog.tools()))
            problem = f"It may call {name}, but no such tool is live or staged.{hint}"
            finding = _at(folder, spec, name, problem, "Correct the name, or stage that tool.")
            yield finding.model_copy(update={"severity": "warning"})


def _hints(folder: Path, spec: ToolSpec) -> Iterator[Finding]:
    """Reports parameters that the header describes and the signature lacks."""
    header, _ = read_header(folder)
    taken = spec.parameters.get("properties", {})
    for key in ("schema_hint", "parameters"):
        try:
            described = read_hints(header.get(key))
        except (ValueError, InputError):
            continue
        for name in described:
            if name not in (*taken, "out", "ctx") and not spec.older_form:
                problem = (
                    f"`{key}` describes {name}, but the signature is tool({', '.join(taken)})."
                )
                fix = f"Rename or remove it, or add the parameter.{did_you_mean(name, taken)}"
                yield _at(folder, spec, name, problem, fix)


def _plan(context: GateContext, spec: ToolSpec) -> Iterator[Finding]:
    plan = read_plan(context.new.folder)
    try:
        check_plan(plan, DescribedTools(context), spec.parameters.get("properties", {}))
    except PlanError as error:
        fix = (
            f"Correct the step. Declare the plan's inputs under `parameters` in {spec.skill_file}."
        )
        text = read_any_text(context.new.folder / "plan.json")
        for problem in str(error).splitlines():
            yield Finding(message=problem, file="plan.json", line=_line(text, problem), fix=fix)


def _line(plan: str, problem: str) -> int:
    """The line of the step that a problem begins by naming, as in `Step 2 (csv-total):`."""
    named = re.match(r"Step (\d+)\S* \((.+?)\):", problem)
    if not named:
        return 1
    steps = list(re.finditer(r'"type"\s*:\s*"([^"]*)"', plan))[int(named[1]) - 1 :]
    start = next((step.start() for step in steps if canonical(step[1]) == canonical(named[2])), 0)
    return line_at(plan, start)
