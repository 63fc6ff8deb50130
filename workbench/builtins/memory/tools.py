"""The memory tools: the same rules and limits over either store."""

import re
from collections.abc import Callable

from planner.names import did_you_mean
from workbench.builtins.memory.paths import INDEX, WORKING, check_path, file_path, fold_case
from workbench.builtins.memory.stores import MemoryStores
from workbench.builtins.notices import report_guess
from workbench.errors import ToolError
from workbench.runs.scope import Scope


class Memory:
    def __init__(self, stores: MemoryStores, scope: Scope) -> None:
        self._settings, self._scope = stores.settings, scope
        self._store = stores.open(scope)

    def paths(self, folder: str) -> list[str]:
        wanted = list(map(fold_case, check_path(folder)))
        paths = self._store.paths()
        return sorted(path for path in paths if fold_case(path).split("/")[: len(wanted)] == wanted)

    def read(self, path: str, notify: Callable[[str], None]) -> str:
        path = self._find_existing(file_path(path))
        if (file := self._store.read(path)) is None:
            raise self._missing_error(path)
        report_guess(file, path, self._scope, notify)
        return file.text

    def write(self, path: str, content: str, *, append: bool = False) -> str:
        path = file_path(path)
        if re.search("[\0\ud800-\udfff]", content):
            raise ToolError("The content holds a NUL or a broken character. Send plain text.")
        with self._store.exclusive():
            path = self._check_writable(path)
            old = self._store.read(path) if append else None
            before = old.text if old else ""
            apart = before and content and not before.endswith("\n") and content[0] != "\n"
            content = before + ("\n" if apart else "") + content
            if (size := len(content.encode())) > (limit := self._settings.max_file_size_bytes):
                raise ToolError(
                    f"'{path}' would have {size:,} bytes, over the size limit of {limit:,} "
                    "(capabilities.memory.max_file_size_bytes). Shorten it, or start another file."
                )
            self._store.write(path, content)
        guess = f" {old.notice} It is now saved as UTF-8." if old and old.guessed else ""
        return f"{'Appended to' if append else 'Saved'} {path}.{guess}"

    def delete(self, path: str) -> str:
        path = file_path(path)
        with self._store.exclusive():
            self._store.delete(path := self._find_existing(path))
        return f"Deleted {path}."

    def _find_existing(self, path: str) -> str:
        if (known := _find_path(path, self._store.paths())) is None:
            raise self._missing_error(path)
        return known

    def _check_writable(self, path: str) -> str:
        """The file's own spelling if it exists; else `path`, if there is room for it."""
        paths, settings = self._store.paths(), self._settings
        if known := _find_path(path, paths):
            return known
        if path.count("/") >= settings.max_depth:
            raise ToolError(
                f"'{path}' is deeper than the limit of {settings.max_depth} names "
                "(capabilities.memory.max_depth). Use fewer folders."
            )
        if len(paths) >= settings.max_entries:
            raise ToolError(
                f"Memory is at its limit of {settings.max_entries} files "
                "(capabilities.memory.max_entries). Add to one, or delete one."
            )
        # The two files that go into prompts are reserved even when they do not exist.
        for other in (*paths, INDEX, WORKING):
            outer, inner = sorted((fold_case(path), fold_case(other)), key=len)
            if inner.startswith(f"{outer}/"):
                raise ToolError(f"'{path}' clashes with '{other}': a file cannot be a folder too.")
        return path

    def _missing_error(self, path: str) -> ToolError:
        hint = did_you_mean(path, self._store.paths()) or " See what there is with memory_list."
        return ToolError(f"The memory file '{path}' does not exist.{hint}")


def _find_path(path: str, paths: list[str]) -> str | None:
    alike = (known for known in sorted(paths) if fold_case(known) == fold_case(path))
    return path if path in paths else next(alike, None)
