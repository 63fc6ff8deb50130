"""A folder that no path or link leads out of, even while someone else rearranges it.

Each name is opened relative to the descriptor of the folder that holds it, and the kernel never
follows a link for us. There is no moment between a check and a use in which to plant one.
"""

import errno
import os
import re
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from workbench.builtins.files.place import Place, shown
from workbench.errors import ToolError
from workbench.runs.scope import Scope, namespace

MAX_DEPTH = 100
FOLDER_FLAGS = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
_MAX_LINKS = 40


class MissingError(ToolError):
    """Nothing has that path."""


def split(path: str) -> list[str]:
    """The names in a relative path."""
    if re.search("[\0\ud800-\udfff]", path):
        raise ToolError(f"{path!a} is not a valid path: it holds a NUL or a broken character.")
    if re.match(r"/|~(/|$)|[A-Za-z]:[\\/]", path):
        raise ToolError(f"'{path}' is an absolute path. Give a relative one, such as notes/a.md.")
    if ".." in re.split(r"[\\/]", path):
        raise ToolError(f"'{path}' holds '..', which could lead outside. Give a path without it.")
    return [name for name in path.split("/") if name not in ("", ".")]


@dataclass(frozen=True)
class Root:
    base: Path
    """A folder that no tool can replace."""
    below: tuple[str, ...] = ()
    """The way from there to the root, which a tool could."""
    follows_links: bool = True
    """Those that stay inside."""

    @classmethod
    def of(cls, scope: Scope) -> Self:
        parts = scope.files.parts
        cut = len(parts) - len(namespace(scope.user, scope.topic))
        return cls(Path(*parts[:cut]), parts[cut:])

    @contextmanager
    def place(self, path: str, *, make_folders: bool = False) -> Iterator[Place]:
        """Where `path` leads, which need not exist yet. An OSError in the block is reworded."""
        folders: list[int] = []
        try:
            folders.append(self._open())
            name = self._descend(folders, path, make_folders)
            yield Place(folders[-1], name, path)
        except FileNotFoundError:
            raise MissingError(f"'{path}' does not exist. Look for it with ls or glob.") from None
        except OSError as error:
            raise ToolError(f"'{shown(path)}' cannot be used: {error.strerror}.") from error
        finally:
            for folder in folders:
                os.close(folder)

    def _open(self) -> int:
        folder = os.open(self.base, os.O_RDONLY | os.O_DIRECTORY)
        for name in self.below:
            try:
                inner = os.open(name, FOLDER_FLAGS, dir_fd=folder)
            finally:
                os.close(folder)
            folder = inner
        return folder

    def _descend(self, folders: list[int], path: str, make_folders: bool) -> str:
        """Opens each folder on the way, and gives the last name, or `.` for the folder itself."""
        ahead, links = split(path), 0
        while ahead:
            name = ahead.pop(0)
            if name == "..":
                if len(folders) == 1:
                    raise _leads_out(path)
                os.close(folders.pop())
            elif (target := _link_target(folders[-1], name)) is not None:
                if not self.follows_links:
                    raise ToolError(f"'{path}' goes through a link, and none is followed here.")
                if (links := links + 1) > _MAX_LINKS:
                    raise OSError(errno.ELOOP, os.strerror(errno.ELOOP))
                ahead[:0] = self._way_to(target, path, len(folders) - 1)
            elif not ahead:
                return name
            elif len(folders) + len(ahead) > MAX_DEPTH:
                raise ToolError(f"'{path:.200}' is over {MAX_DEPTH} folders deep.")
            else:
                if make_folders:
                    with suppress(FileExistsError):
                        os.mkdir(name, dir_fd=folders[-1])
                folders.append(os.open(name, FOLDER_FLAGS, dir_fd=folders[-1]))
        return "."

    def _way_to(self, target: Path, path: str, depth: int) -> list[str]:
        if not target.is_absolute():
            return list(target.parts)
        if not target.is_relative_to(root := self.base.joinpath(*self.below)):
            raise _leads_out(path)
        return [*[".."] * depth, *target.relative_to(root).parts]


def _link_target(folder: int, name: str) -> Path | None:
    try:
        mode = os.stat(name, dir_fd=folder, follow_symlinks=False).st_mode
    except FileNotFoundError:
        return None
    return Path(os.readlink(name, dir_fd=folder)) if stat.S_ISLNK(mode) else None


def _leads_out(path: str) -> ToolError:
    return ToolError(f"'{path}' is refused: a link in it leads outside the work folder.")
