"""Scratch copies of the work folder, so that replay never touches the real one."""

import hashlib
import json
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from planner.protocols import Json
from workbench.gates.analysis.sources import files_in

MAX_FILES = 2000
MAX_BYTES = 100 * 2**20


@dataclass(frozen=True)
class WorkFiles:
    """As much of a work folder as is copied."""

    root: Path
    paths: tuple[Path, ...]
    whole: bool

    @classmethod
    def choose(cls, root: Path, arguments: Json) -> "WorkFiles":
        """Files that the arguments name come first, in case not all of them fit."""
        chosen: dict[Path, None] = {}
        size, whole = 0, True
        for path in _candidates(root, arguments):
            if path in chosen:
                continue
            if len(chosen) == MAX_FILES:
                return cls(root, tuple(chosen), whole=False)
            if size + (own := path.stat().st_size if path.is_file() else 0) > MAX_BYTES:
                whole = False
            else:
                chosen[path] = None
                size += own
        return cls(root, tuple(chosen), whole)

    def omits_named(self, arguments: Json) -> bool:
        """Whether the copy lacks a file that the arguments name, or one in a named folder."""
        copied = set(self.paths)
        named = list(_named(self.root, arguments))
        return any(
            path not in copied and any(map(path.is_relative_to, named))
            for path in _candidates(self.root, arguments)
        )

    def copy_to(self, folder: Path) -> None:
        """A link becomes a copy of its target, so none leads back to the real files."""
        for path in self.paths:
            copy = folder / path.relative_to(self.root)
            (copy if path.is_dir() else copy.parent).mkdir(parents=True, exist_ok=True)
            # A file that has gone or is unreadable only makes its calls not replayable.
            with suppress(OSError):
                if path.is_file():
                    shutil.copy2(path, copy)


def _named(root: Path, arguments: Json) -> Iterator[Path]:
    return (Path(os.path.normpath(root / text)) for text in _texts(arguments) if len(text) < 256)


def _candidates(root: Path, arguments: Json) -> Iterator[Path]:
    walked = (
        Path(parent, name)
        for parent, folders, files in os.walk(root)
        for name in sorted((*folders, *files))
    )
    for path in chain(_named(root, arguments), walked):
        ordinary = os.path.isfile(path) or os.path.isdir(path)  # noqa: PTH112, PTH113 - never raise
        if ordinary and path.is_relative_to(root) and path.resolve().is_relative_to(root):
            yield path


def _texts(value: Json) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)


def fingerprints(folder: Path) -> dict[str, str]:
    prints = {}
    for file in files_in(folder):
        with suppress(OSError), (folder / file).open("rb") as stream:
            prints[file] = hashlib.file_digest(stream, "sha256").hexdigest()
    return prints


def rebase_paths(value: Json, source: Path, target: Path) -> Json:
    """`value` with every mention of one folder changed to the other."""
    before, after = (json.dumps(str(folder))[1:-1] for folder in (source, target))
    return json.loads(re.sub(rf"{re.escape(before)}(?![\w.-])", lambda _: after, json.dumps(value)))
