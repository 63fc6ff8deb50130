"""ls, glob and grep."""

import stat
import time
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TypeVar

from workbench.builtins.files.globs import Glob, WalkResult, walk
from workbench.builtins.files.matcher import matcher
from workbench.builtins.files.paths import ConfinedFolder, DirEntry, printable_name
from workbench.builtins.files.text import NotTextError, TextFile
from workbench.errors import ToolError
from workbench.runs.context import CallContext
from workbench.workspace.settings.capabilities import FilesSettings

T = TypeVar("T")


class FileSearch:
    """One call, with its bounds on time and results."""

    def __init__(self, ctx: CallContext, settings: FilesSettings) -> None:
        self._ctx, self._root = ctx, ConfinedFolder.of(ctx.scope)
        self._settings = settings
        self._deadline = time.monotonic() + self._settings.timeout_seconds
        self._unread: list[dict[str, str | int]] = []

    def ls(self, path: str) -> list[str]:
        with self._root.place(path) as start:
            found = self._walk(start, "*")
            return self._all(
                printable_name(place.name) + self._ending(place, kind) for place, kind in found
            )

    def glob(self, pattern: str, path: str) -> list[str]:
        with self._root.place(path) as start:
            paths = (
                place.path + self._ending(place, kind)
                for place, kind in self._walk(start, pattern)
                if self._followed(place, kind)
            )
            only_folders = pattern.endswith("/")
            return self._all(each for each in paths if each.endswith("/") or not only_folders)

    def grep(
        self, pattern: str, path: str, include: str, ignore_case: bool
    ) -> list[dict[str, str | int]]:
        if not pattern:
            raise ToolError("The pattern is empty. Give the text or expression to find.")
        most, seconds = self._settings.max_results + 1, self._settings.timeout_seconds
        with (
            self._root.place(path) as start,
            matcher(pattern, ignore_case, most, seconds, self._check) as lines_of,
        ):
            matches: list[dict[str, str | int]] = self._all(
                {"path": document.path, "line": number, "text": line}
                for document in self._documents(start, include)
                for number, line in lines_of(document.text)
            )
        return [*matches, *self._unread]

    def _documents(self, start: DirEntry, include: str) -> Iterator[TextFile]:
        def load(place: DirEntry) -> TextFile:
            # One damaged byte must not hide the rest of a log.
            data = place.read(self._settings.max_file_size_bytes)
            return TextFile.of(data, place.path, errors="replace")

        if not stat.S_ISDIR(start.status().st_mode):
            yield load(start)
            return
        for place, kind in self._walk(start, include if "/" in include else f"**/{include or '*'}"):
            if kind != stat.S_IFREG:
                continue
            try:
                yield load(place)
            except (NotTextError, FileNotFoundError):
                continue
            except (ToolError, OSError) as error:
                # In the result, or the model would take the silence for no match.
                why = error.strerror if isinstance(error, OSError) else error
                self._unread.append({"path": place.path, "line": 0, "text": f"Not searched: {why}"})

    def _walk(self, start: DirEntry, pattern: str) -> Iterator[WalkResult]:
        return walk(start, Glob.parse(pattern), self._skipped, self._check)

    def _followed(self, place: DirEntry, kind: int) -> int | None:
        """The file type at the end of a link; None if it dangles or leads outside."""
        if kind != stat.S_IFLNK:
            return kind
        try:
            with self._root.place(place.path) as target:
                return stat.S_IFMT(target.status().st_mode)
        except ToolError:
            return None

    def _ending(self, place: DirEntry, kind: int) -> str:
        return "/" if self._followed(place, kind) == stat.S_IFDIR else ""

    def _all(self, results: Iterable[T]) -> list[T]:
        most = self._settings.max_results
        if len(found := list(islice(results, most + 1))) > most:
            raise ToolError(
                f"There are over {most:,} results (capabilities.files.max_results). "
                "Search with a narrower path or pattern."
            )
        return found

    def _skipped(self, reason: str) -> None:
        self._ctx.progress(f"Not searched: {reason}")

    def _check(self) -> None:
        self._ctx.scope.check()
        if time.monotonic() > self._deadline:
            raise ToolError(
                f"The search timed out after {self._settings.timeout_seconds:g} s. "
                "Use a simpler pattern or a narrower path."
            )
