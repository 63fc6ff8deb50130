"""read, write, edit and multi_edit."""

import io
import re
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

from planner.protocols import Json
from workbench.builtins.files.paths import ConfinedFolder, TooLargeError
from workbench.errors import ToolError
from workbench.runs.context import CallContext
from workbench.workspace.display import pluralize
from workbench.workspace.loading.text import guess_encoding
from workbench.workspace.settings.capabilities import FilesSettings

_MARK = "\ufeff"
# The UTF-32 mark begins with the UTF-16 one, so it comes first.
_MARKED = ("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be", "utf-8")


class NotTextError(ToolError):
    """The file is binary, or its encoding is unknown."""


def encode(text: str, encoding: str, path: str) -> bytes:
    try:
        return text.encode(encoding)
    except UnicodeEncodeError as error:
        raise ToolError(
            f"'{path}' is in {encoding}, which cannot hold {text[error.start]!a}. "
            "Leave that character out."
        ) from None


@dataclass(frozen=True)
class TextFile:
    path: str
    text: str
    """With its own line ends."""
    encoding: str
    mark: str

    @classmethod
    def of(cls, data: bytes, path: str, *, errors: str = "strict") -> Self:
        marked = next((name for name in _MARKED if data.startswith(_MARK.encode(name))), None)
        encoding = marked or guess_encoding(data)
        try:
            text = data.decode(encoding, errors)
        except UnicodeDecodeError:
            text = None
        if text is None or "\0" in text:
            raise NotTextError(
                f"'{path}' is binary, or text in an unknown encoding. Convert it to UTF-8 first."
            )
        return cls(path, text.removeprefix(_MARK), encoding, _MARK if marked else "")

    def to_bytes(self) -> bytes:
        return encode(self.mark + self.text, self.encoding, self.path)

    def edited(self, old: str, new: str, everywhere: bool, limit: int) -> tuple[Self, int]:
        """The changed document and the number of replacements. Any line end matches any other."""
        if not old:
            raise ToolError("old_string is empty. Give the text to replace, or use write.")
        line_end = self._line_end()
        plain, old, new = (_plain(text, line_end) for text in (self.text, old, new))
        if old == new:
            raise ToolError("old_string and new_string are the same, so nothing would change.")
        count = self._count(plain, old, everywhere)
        if len(plain) + count * (len(new) - len(old)) > limit:
            raise ToolError(f"'{self.path}' would pass the size limit of {limit:,} bytes.")
        dropped = [found.start() - n for n, found in enumerate(re.finditer("\r\n", self.text))]
        kept, start = [], 0
        for piece in plain.split(old):
            end = start + len(piece)
            first, last = (index + bisect_left(dropped, index) for index in (start, end))
            kept.append(self.text[first:last])
            start = end + len(old)
        return replace(self, text=new.replace("\n", line_end).join(kept)), count

    def _count(self, plain: str, old: str, everywhere: bool) -> int:
        if (first := plain.find(old)) < 0:
            spaced = old.strip() and "".join(old.split()) in "".join(plain.split())
            hint = "It is there with other spacing." if spaced else "Read the file."
            raise ToolError(f"old_string was not found in '{self.path}'. {hint} Copy it exactly.")
        if not everywhere and (second := plain.find(old, first + 1)) >= 0:
            one, two = (plain.count("\n", 0, index) + 1 for index in (first, second))
            raise ToolError(
                f"old_string occurs {max(2, plain.count(old))} times in '{self.path}', first on "
                f"lines {one} and {two}. Add the text around it, or set replace_all."
            )
        return plain.count(old)

    def _line_end(self) -> str:
        if "\n" not in self.text:
            return "\r" if "\r" in self.text else "\n"
        return "\r\n" if 2 * self.text.count("\r\n") > self.text.count("\n") else "\n"


def _plain(text: str, line_end: str) -> str:
    text = text.replace("\r\n", "\n")
    return text.replace("\r", "\n") if line_end == "\r" else text


def read(
    path: str, offset: int, limit: int | None, ctx: CallContext, settings: FilesSettings
) -> str:
    if offset < 0 or (limit is not None and limit < 1):
        raise ToolError("offset is a line number from 1, and limit is at least 1.")
    with ConfinedFolder.of(ctx.scope).place(path) as place:
        text = TextFile.of(place.read(settings.max_file_size_bytes), path).text
    # Those who count from 0 mean the first line too.
    skipped = max(offset - 1, 0)
    if not skipped and limit is None:
        return text
    lines = io.StringIO(text, newline="").readlines()
    if skipped and skipped >= len(lines):
        raise ToolError(f"offset {offset} is past the end of '{path}', at line {len(lines)}.")
    return "".join(lines[skipped:][:limit])


def write(path: str, content: str, ctx: CallContext, settings: FilesSettings) -> str:
    if not path.strip() or path.endswith(("/", "/.")):
        raise ToolError(f"'{path}' does not name a file. Give a path such as notes/a.md.")
    data = _within_limit(encode(content, "utf-8", path), path, settings.max_file_size_bytes)
    with ConfinedFolder.of(ctx.scope).place(path, make_folders=True) as place, place.turn():
        place.replace(data)
    return f"Wrote {len(data)} bytes to {path}."


def edit(
    path: str, edits: Sequence[Mapping[str, Json]], ctx: CallContext, settings: FilesSettings
) -> str:
    """Each edit sees the result of the one before. The file changes only if all succeed."""
    if not edits:
        raise ToolError("edits is empty. Give at least one old_string and new_string.")
    limit, total = settings.max_file_size_bytes, 0
    with ConfinedFolder.of(ctx.scope).place(path) as place, place.turn():
        document = TextFile.of(place.read(limit), path)
        for number, each in enumerate(edits, 1):
            ctx.scope.check()
            old, new, everywhere = each["old_string"], each["new_string"], each.get("replace_all")
            try:
                document, count = document.edited(old, new, bool(everywhere), limit)
            except ToolError as error:
                if len(edits) == 1:
                    raise
                raise ToolError(f"Edit {number} failed, so none was made: {error}") from None
            total += count
        place.replace(_within_limit(document.to_bytes(), path, limit))
    return f"Made {pluralize(total, 'replacement')} in {path}."


def _within_limit(data: bytes, path: str, limit: int) -> bytes:
    if len(data) > limit:
        raise TooLargeError(path, limit)
    return data
