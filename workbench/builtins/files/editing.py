"""read, write, edit and multi_edit."""

import io
from collections.abc import Mapping, Sequence

from planner.protocols import Json
from workbench.builtins.files.document import Document, encode
from workbench.builtins.files.place import TooLargeError
from workbench.builtins.files.root import Root
from workbench.errors import ToolError
from workbench.runs.context import CallContext
from workbench.workspace.display import pluralize
from workbench.workspace.settings.capabilities import FilesSettings


def read(
    path: str, offset: int, limit: int | None, ctx: CallContext, settings: FilesSettings
) -> str:
    if offset < 0 or (limit is not None and limit < 1):
        raise ToolError("offset is a line number from 1, and limit is at least 1.")
    with Root.of(ctx.scope).place(path) as place:
        text = Document.of(place.read(settings.max_file_size_bytes), path).text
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
    with Root.of(ctx.scope).place(path, make_folders=True) as place, place.turn():
        place.replace(data)
    return f"Wrote {len(data)} bytes to {path}."


def edit(
    path: str, edits: Sequence[Mapping[str, Json]], ctx: CallContext, settings: FilesSettings
) -> str:
    """Each edit sees the result of the one before. The file changes only if all succeed."""
    if not edits:
        raise ToolError("edits is empty. Give at least one old_string and new_string.")
    limit, total = settings.max_file_size_bytes, 0
    with Root.of(ctx.scope).place(path) as place, place.turn():
        document = Document.of(place.read(limit), path)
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
