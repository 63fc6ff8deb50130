"""Finds what a glob matches below an open folder. It never enters a folder through a link."""

import os
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from workbench.builtins.files.patterns import Glob
from workbench.builtins.files.place import DRAFT, Place, shown
from workbench.builtins.files.root import FOLDER_FLAGS, MAX_DEPTH, split
from workbench.errors import ToolError

Found = tuple[Place, int]
"""A place, which is good until the walk goes on, and its file type."""


def walk(
    start: Place, glob: Glob, skipped: Callable[[str], None], check: Callable[[], None]
) -> Iterator[Found]:
    """Matches in order of name, with paths from the root. `check` may raise to end the walk."""

    def below(folder: int, names: list[str], pattern: Glob) -> Iterator[Found]:
        for name in sorted(os.listdir(folder)):
            check()
            if name == DRAFT or not (rest := pattern.after(name)).rests:
                continue
            path = [*names, shown(name)]
            place = Place(folder, name, "/".join(path))
            try:
                kind = stat.S_IFMT(place.status().st_mode)
                if rest.matches:
                    yield place, kind
                if kind == stat.S_IFDIR and rest.goes_deeper:
                    if len(path) >= MAX_DEPTH:
                        skipped(f"'{place.path}' is over {MAX_DEPTH} folders deep.")
                        continue
                    with _entered(place) as inner:
                        yield from below(inner, path, rest)
            except FileNotFoundError:
                continue
            except OSError as error:
                skipped(f"'{place.path}': {error.strerror}.")

    if not stat.S_ISDIR(start.status().st_mode):
        raise ToolError(f"'{start.path}' is not a folder. Name one, or read the file.")
    with _entered(start) as top:
        yield from below(top, split(start.path), glob)


@contextmanager
def _entered(place: Place) -> Iterator[int]:
    folder = os.open(place.name, FOLDER_FLAGS, dir_fd=place.folder)
    try:
        yield folder
    finally:
        os.close(folder)
