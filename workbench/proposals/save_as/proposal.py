"""Stages a finished run as a plan tool."""

import functools
import json
import re
import tempfile
import textwrap
from dataclasses import dataclass
from pathlib import Path

from planner.arguments import as_number
from planner.names import canonical
from planner.protocols import Json
from workbench.catalog.registry import Catalog
from workbench.catalog.skill import check_name, write_skill
from workbench.catalog.spec import ToolSpec
from workbench.errors import InputError
from workbench.proposals.intake import Intake
from workbench.proposals.proposal import Origin, Proposal
from workbench.proposals.save_as.builder import Parameter, SavedPlan, build_plan
from workbench.runs.journal import RunStore
from workbench.runs.records import Run
from workbench.workspace import disk
from workbench.workspace.templates import Templates

_MAX_DEFAULT = 200
_SECRET = re.compile(r"(?i)key$|token$|secret|passw|credential")
_JSON_TYPES = {bool: "boolean", int: "number", float: "number", list: "array", dict: "object"}


@dataclass(frozen=True)
class SavedRun:
    proposal: Proposal
    plan: SavedPlan


def save_run(
    journal: RunStore,
    catalog: Catalog,
    templates: Templates,
    intake: Intake,
    run_id: str,
    name: str,
    *,
    replace: bool = False,
) -> SavedRun:
    name, run = check_name(name), journal.get(run_id, steps=False)
    if run.status != "done":
        raise InputError(f"Run {run.id} is {run.status}. Only one that is done can be saved.")

    @functools.cache
    def specs(tool: str) -> ToolSpec | None:
        live = catalog.get(tool)
        return live.spec if live and live.spec else intake.staging.staged_spec(tool)

    plan = build_plan(run, journal.records(run.id), specs)
    if canonical(name) in map(canonical, plan.tools):
        raise InputError(f"The run calls '{name}', so the plan needs another name.")
    header: dict[str, Json] = {"name": name, "type": "plan"}
    header["description"] = _description(run, plan)
    if plan.parameters:
        header["parameters"] = {key: _schema(key, p) for key, p in plan.parameters.items()}
    body = templates.render("exchange/saved.j2", tools=plan.tools, caveats=plan.caveats)
    files = {"Skill.md": write_skill(header, body), "plan.json": _plan_text(plan.steps)}
    origin = Origin("run", run=run.id, reason=run.goal)
    with tempfile.TemporaryDirectory(prefix="workbench-save-") as scratch:
        encoded = {file: text.encode(errors="backslashreplace") for file, text in files.items()}
        folder = disk.write_folder(Path(scratch, name), encoded)
        return SavedRun(intake.stage(folder, origin=origin, name=name, replace=replace), plan)


def _description(run: Run, plan: SavedPlan) -> str:
    """The goal, with each parameter's name where its value stood."""
    text = run.goal
    spans = [(each.span, name) for name, each in plan.parameters.items() if each.span]
    limit = len(text)
    for (start, end), name in sorted(spans, reverse=True):
        if end <= limit and not isinstance(plan.parameters[name].value, list):
            text, limit = f"{text[:start]}<{name}>{text[end:]}", start
    if not re.search(r"\w", re.sub(r"<\w+>", "", text)):
        text = run.goal.strip() or f"Runs {', then '.join(plan.tools) or 'a saved plan'}."
    return textwrap.shorten(text, 1000, placeholder=" ...")


def _schema(name: str, parameter: Parameter) -> dict[str, Json]:
    """The run's value is the default, unless it is large or may be a secret."""
    value, taken = parameter.value, parameter.schema
    schema = {key: taken[key] for key in ("type", "enum", "description") if key in taken}
    # `--var n=3` may be text that a tool took as a number.
    kind = "string" if isinstance(value, str) and as_number(value) is None else None
    if "type" not in schema and (kind := _JSON_TYPES.get(type(value), kind)):
        schema = {"type": kind, **schema}
    secret = not parameter.span and _SECRET.search(name)
    if len(json.dumps(value)) > _MAX_DEFAULT or secret:
        return schema
    return {**schema, "default": value}


def _plan_text(steps: list[Json]) -> str:
    """A step on each line where it fits, which reads and diffs well."""

    def text(step: Json) -> str:
        line = json.dumps(step, ensure_ascii=False)
        return line if len(line) <= 110 else json.dumps(step, ensure_ascii=False, indent=2)

    lines = ",\n".join(map(text, steps)).replace("\n", "\n  ")
    return f"[\n  {lines}\n]\n"
