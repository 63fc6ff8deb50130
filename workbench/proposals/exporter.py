"""Writes a live tool out as an Agent Skill."""

import contextlib
from dataclasses import dataclass
from pathlib import Path

from planner.names import did_you_mean
from planner.plan import parse_plan
from workbench.catalog.registry import Catalog
from workbench.catalog.snapshots import Snapshots, is_ignored, read_folder
from workbench.catalog.spec import Tool
from workbench.errors import InputError
from workbench.proposals.check import is_skill
from workbench.proposals.skill_format import skill_name, to_skill
from workbench.runs.engine import StagedTools
from workbench.workspace import disk
from workbench.workspace.formats.json import read_json
from workbench.workspace.paths import Workspace
from workbench.workspace.templates import Templates


@dataclass(frozen=True)
class ExportResult:
    tool: Tool
    folder: Path
    files: list[str]
    needs: list[str]
    """The tools that it calls, apart from built-ins. They are not exported with it."""


def export_tool(
    workspace: Workspace,
    catalog: Catalog,
    snapshots: Snapshots,
    staging: StagedTools,
    templates: Templates,
    name: str,
    into: Path,
    *,
    replace: bool = False,
) -> ExportResult:
    """Writes `into/NAME`, or `into` itself if that already has the skill's name."""
    tool = _require_exportable(catalog, staging, name)
    assert tool.spec is not None and tool.digest is not None
    snapshot = catalog.snapshot(tool)
    files = to_skill(snapshots.files(tool.digest), tool.spec, templates)
    into, name = into.expanduser().resolve(), skill_name(tool.name)
    folder = into if into.name == name else into / name
    for own in (workspace.tools, workspace.staging, workspace.state):
        if folder.resolve().is_relative_to(own):
            raise InputError(f"{folder} is inside {own}. Export to a folder elsewhere.")
    _write(folder, files, _files_to_replace(folder, files, replace))
    called = set(tool.spec.permissions.tools)
    if tool.type == "plan":
        called |= parse_plan(read_json(snapshot / "plan.json")).tool_names()
    needs = sorted(each for each in called if not catalog.is_reserved(each))
    return ExportResult(tool, folder, sorted(files), needs)


def _require_exportable(catalog: Catalog, staging: StagedTools, name: str) -> Tool:
    tool = catalog.get(name)
    if tool is None:
        if staging.staged_spec(name):
            raise InputError(f"'{name}' is only staged. First run: workbench promote {name}")
        known = (each.name for each in catalog.tools() if each.source == "workspace")
        raise InputError(f"There is no tool '{name}'.{did_you_mean(name, known)}")
    if tool.source != "workspace":
        home = "Workbench" if tool.source == "builtin" else "an MCP server"
        raise InputError(f"'{tool.name}' is part of {home}. Only a workspace tool can be exported.")
    if tool.spec is None:
        raise InputError(f"'{tool.name}' is broken: {tool.problem}")
    return tool


def _files_to_replace(folder: Path, files: dict[str, bytes], replace: bool) -> list[str]:
    """The files of an earlier export. Raises unless they may go. Its `.git` is never touched."""
    for each in (folder, *folder.parents):
        if disk.path_exists(each) and not each.is_dir():
            raise InputError(f"{each} is not a folder. Give the folder to export into.")
    if all(map(is_ignored, disk.list_names(folder))):
        return []
    if not is_skill(folder):
        raise InputError(f"{folder} holds files that are not a skill. Export to another folder.")
    earlier = read_folder(folder.resolve())
    if earlier != files and not replace:
        raise InputError(
            f"{folder} already holds a skill that differs. Overwrite it with --replace."
        )
    return list(earlier)


def _write(folder: Path, files: dict[str, bytes], earlier: list[str]) -> None:
    # A link is removed as a link: nothing is deleted or written through one.
    for path in [path for path in folder.rglob("*") if path.is_symlink()]:
        if not any(map(is_ignored, path.relative_to(folder).parts)):
            path.unlink()
    for name in earlier:
        (folder / name).unlink(missing_ok=True)
        for parent in Path(name).parents[:-1]:
            with contextlib.suppress(OSError):
                (folder / parent).rmdir()
    for name, content in files.items():
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        if content.startswith(b"#!"):
            path.chmod(path.stat().st_mode | 0o111)
