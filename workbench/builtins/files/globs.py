"""Glob patterns, and a walk that enters no link and no folder that cannot match."""

import os
import re
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Self

from workbench.builtins.files.paths import (
    FOLDER_FLAGS,
    MAX_DEPTH,
    TEMP_NAME,
    DirEntry,
    printable_name,
    split_path,
)
from workbench.errors import ToolError

_MAX_LENGTH = 1000
_MAX_ALTERNATIVES = 256
_BRACES = re.compile(r"\{([^{},]*,[^{}]*)\}")


@dataclass(frozen=True)
class Glob:
    remainders: frozenset[tuple[str, ...]]
    """What is still to be matched, for each way of matching the names so far."""

    @classmethod
    def parse(cls, pattern: str) -> Self:
        if not pattern.strip() or len(pattern) > _MAX_LENGTH:
            raise ToolError(f"Give a pattern of 1 to {_MAX_LENGTH} characters, such as **/*.csv.")
        return cls._of(tuple(split_path(each)) for each in _alternatives(pattern))

    @classmethod
    def _of(cls, remainders: Iterable[tuple[str, ...]]) -> Self:
        closed = set()
        for rest in remainders:
            closed.add(rest)
            # `**` may stand for no folder at all, but at the end it needs a name.
            while rest[:1] == ("**",) and rest[1:]:
                closed.add(rest := rest[1:])
        return cls(frozenset(closed))

    def after(self, name: str) -> Self:
        remainders = [rest for rest in self.remainders if rest]
        if name == ".git":
            remainders = [rest for rest in remainders if rest[0] != "**"]
        matched = [rest[1:] for rest in remainders if rest[0] == name or fnmatchcase(name, rest[0])]
        return self._of([*matched, *(rest for rest in remainders if rest[0] == "**")])

    @property
    def matches(self) -> bool:
        return () in self.remainders

    @property
    def goes_deeper(self) -> bool:
        return any(self.remainders)


def _alternatives(pattern: str) -> list[str]:
    done: list[str] = []
    waiting = [pattern]
    while waiting:
        if len(done) + len(waiting) > _MAX_ALTERNATIVES:
            raise ToolError(f"The braces give over {_MAX_ALTERNATIVES} patterns. Use fewer.")
        if braces := _BRACES.search(each := waiting.pop()):
            before, after = each[: braces.start()], each[braces.end() :]
            waiting += [before + choice + after for choice in braces[1].split(",")]
        else:
            done.append(each)
    return done


WalkResult = tuple[DirEntry, int]
"""An entry, valid until the walk continues, and its file type."""


def walk(
    start: DirEntry, glob: Glob, skipped: Callable[[str], None], check: Callable[[], None]
) -> Iterator[WalkResult]:
    """Matches in order of name, with paths from the root. `check` may raise to end the walk."""

    def below(folder: int, names: list[str], pattern: Glob) -> Iterator[WalkResult]:
        for name in sorted(os.listdir(folder)):
            check()
            if name == TEMP_NAME or not (rest := pattern.after(name)).remainders:
                continue
            path = [*names, printable_name(name)]
            entry = DirEntry(folder, name, "/".join(path))
            try:
                kind = stat.S_IFMT(entry.status().st_mode)
                if rest.matches:
                    yield entry, kind
                if kind == stat.S_IFDIR and rest.goes_deeper:
                    if len(path) >= MAX_DEPTH:
                        skipped(f"'{entry.path}' is over {MAX_DEPTH} folders deep.")
                        continue
                    with _open_folder(entry) as inner:
                        yield from below(inner, path, rest)
            except FileNotFoundError:
                continue
            except OSError as error:
                skipped(f"'{entry.path}': {error.strerror}.")

    if not stat.S_ISDIR(start.status().st_mode):
        raise ToolError(f"'{start.path}' is not a folder. Name one, or read the file.")
    with _open_folder(start) as top:
        yield from below(top, split_path(start.path), glob)


@contextmanager
def _open_folder(entry: DirEntry) -> Iterator[int]:
    folder = os.open(entry.name, FOLDER_FLAGS, dir_fd=entry.folder)
    try:
        yield folder
    finally:
        os.close(folder)
