"""ls, glob and grep."""

import stat
import time
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TypeVar

from planner.protocols import Json
from workbench.builtins.files.globs import Glob, WalkResult, walk
from workbench.builtins.files.paths import ConfinedFolder, DirEntry, printable_name
from workbench.builtins.files.regexes import compile_pattern, matching_lines
from workbench.builtins.files.text import NotTextError, decode_file
from workbench.errors import ToolError
from workbench.runs.context import CallContext
from workbench.workspace.loading.text import Decoded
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
        with self._root.open(path) as start:
            found = self._walk(start, "*")
            return self._collect(
                printable_name(entry.name) + self._suffix(entry, kind) for entry, kind in found
            )

    def glob(self, pattern: str, path: str) -> list[str]:
        with self._root.open(path) as start:
            paths = (
                entry.path + self._suffix(entry, kind)
                for entry, kind in self._walk(start, pattern)
                if self._target_type(entry, kind)
            )
            only_folders = pattern.endswith("/")
            return self._collect(each for each in paths if each.endswith("/") or not only_folders)

    def grep(
        self, pattern: str, path: str, include: str, ignore_case: bool
    ) -> list[dict[str, str | int]]:
        compiled = compile_pattern(pattern, ignore_case)
        with self._root.open(path) as start:
            try:
                matches: list[dict[str, Json]] = self._collect(
                    {"path": name, "line": number, "text": line}
                    | ({"note": file.notice} if file.guessed else {})
                    for name, file in self._text_files(start, include)
                    for number, line in matching_lines(compiled, file.text, self._seconds_left)
                )
            except TimeoutError:
                raise self._timeout_error() from None
        return [*matches, *self._unread]

    def _text_files(self, start: DirEntry, include: str) -> Iterator[tuple[str, Decoded]]:
        def load(entry: DirEntry) -> tuple[str, Decoded]:
            # One damaged byte must not hide the rest of a log.
            data = entry.read(self._settings.max_file_size_bytes)
            return entry.path, decode_file(data, entry.path, errors="replace")

        if not stat.S_ISDIR(start.status().st_mode):
            yield load(start)
            return
        for entry, kind in self._walk(start, include if "/" in include else f"**/{include or '*'}"):
            if kind != stat.S_IFREG:
                continue
            try:
                yield load(entry)
            except (NotTextError, FileNotFoundError):
                continue
            except (ToolError, OSError) as error:
                # Listed, so that a skipped file is not taken for one with no match.
                why = error.strerror if isinstance(error, OSError) else error
                self._unread.append({"path": entry.path, "line": 0, "text": f"Not searched: {why}"})

    def _walk(self, start: DirEntry, pattern: str) -> Iterator[WalkResult]:
        return walk(start, Glob.parse(pattern), self._report_skipped, self._check)

    def _target_type(self, entry: DirEntry, kind: int) -> int | None:
        """The file type at the end of a link; None if it dangles or leads outside."""
        if kind != stat.S_IFLNK:
            return kind
        try:
            with self._root.open(entry.path) as target:
                return stat.S_IFMT(target.status().st_mode)
        except ToolError:
            return None

    def _suffix(self, entry: DirEntry, kind: int) -> str:
        return "/" if self._target_type(entry, kind) == stat.S_IFDIR else ""

    def _collect(self, results: Iterable[T]) -> list[T]:
        most = self._settings.max_results
        if len(found := list(islice(results, most + 1))) > most:
            raise ToolError(
                f"There are over {most:,} results (capabilities.files.max_results). "
                "Search with a narrower path or pattern."
            )
        return found

    def _report_skipped(self, reason: str) -> None:
        self._ctx.progress(f"Not searched: {reason}")

    def _check(self) -> None:
        self._ctx.scope.check()
        self._seconds_left()

    def _seconds_left(self) -> float:
        if (left := self._deadline - time.monotonic()) <= 0:
            raise self._timeout_error()
        return left

    def _timeout_error(self) -> ToolError:
        return ToolError(
            f"The search timed out after {self._settings.timeout_seconds:g} s. "
            "Use a simpler pattern or a narrower path."
        )
