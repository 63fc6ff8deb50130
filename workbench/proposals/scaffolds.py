"""Starts a tool from a working example of its type."""

import uuid
from dataclasses import dataclass
from pathlib import Path

from planner.names import did_you_mean
from workbench.catalog.registry import Catalog
from workbench.catalog.skill import check_name, spec_of
from workbench.errors import InputError
from workbench.workspace import disk
from workbench.workspace.paths import Workspace
from workbench.workspace.templates import Templates

FILES = {
    "python": ("Skill.md", "tool.py", "test_tool.py"),
    "instruction": ("Skill.md",),
    "prompt": ("Skill.md",),
    "plan": ("Skill.md", "plan.json"),
}


@dataclass(frozen=True)
class Scaffold:
    folder: Path
    files: list[Path]
    held: bool
    """Under strict review it does not run until it is adopted."""


def scaffold(
    workspace: Workspace,
    catalog: Catalog,
    templates: Templates,
    name: str,
    kind: str,
    description: str = "",
    parent: Path | None = None,
    *,
    strict: bool,
) -> Scaffold:
    """Writes `parent/name`. With no parent, the tool is live."""
    name = check_name(name)
    kind = kind.lower().removesuffix("_augmentation")
    if kind not in FILES:
        hint = did_you_mean(kind, FILES)
        raise InputError(f"There is no type '{kind}'. Use one of {', '.join(FILES)}.{hint}")
    if catalog.is_reserved(name):
        raise InputError(f"'{name}' is a built-in tool. Choose another name.")
    places = [parent] if parent else [workspace.tools, workspace.staging]
    for taken in filter(None, (disk.find_tool_folder(place, name) for place in places)):
        raise InputError(f"{taken} already exists. Edit it, or choose another name.")
    variables = {"name": name, "description": " ".join(description.split())}
    files = {
        file: templates.render(f"scaffolds/{kind}/{file}.j2", **variables).encode()
        for file in FILES[kind]
    }
    spec_of(files, name)
    folder = (parent or workspace.tools) / name
    # Written beside its place and renamed, so that a watcher never sees half a tool.
    disk.write_folder(folder.with_name(f".{uuid.uuid4().hex}.tmp"), files).rename(folder)
    return Scaffold(folder, [folder / file for file in files], held=strict)
