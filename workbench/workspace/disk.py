"""Atomic writes and removals, and lookups in a folder."""

import json
import os
import shutil
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from planner.names import canonical
from workbench.errors import InputError

Stored = TypeVar("Stored", bound=BaseModel)


def atomic_write(path: Path, content: bytes, scratch: Path) -> None:
    """Replace a file in one step. `scratch` is a folder on the same file system."""
    draft = scratch / uuid.uuid4().hex
    with draft.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)


def read_stored(path: Path, model: type[Stored]) -> Stored | None:
    """A versioned JSON record, or None when it is absent or damaged."""
    try:
        data = json.loads(path.read_bytes())
        if data["version"] > model.model_fields["version"].default:
            raise InputError(f"{path} was written by a newer Workbench. Upgrade to read it.")
        return model.model_validate(data)
    except (OSError, ValueError, KeyError, TypeError, ValidationError):
        return None


def write_folder(folder: Path, files: Mapping[str, bytes]) -> Path:
    folder.mkdir(parents=True)
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


def move(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.move(source, target)


def discard(path: Path, scratch: Path) -> None:
    """Remove a folder or a link atomically, by moving it away first."""
    bin_ = scratch / uuid.uuid4().hex
    move(path, bin_ / path.name)
    shutil.rmtree(bin_, ignore_errors=True)


def path_exists(path: Path) -> bool:
    """Whether anything has this path, a dangling link included."""
    return os.path.lexists(path)


def list_names(folder: Path) -> list[str]:
    try:
        return os.listdir(folder)  # noqa: PTH208 - a Path for each of thousands of names is slow
    except (FileNotFoundError, NotADirectoryError):
        return []


def find_tool_folder(parent: Path, name: str) -> Path | None:
    """The child of `parent` that has this tool name, in whatever spelling."""
    wanted = canonical(name)
    matches = [each for each in list_names(parent) if canonical(each) == wanted]
    matches = [each for each in matches if not each.startswith(".")]
    return parent / (name if name in matches else min(matches)) if matches else None
