from typing import NotRequired, TypedDict

from workbench.builtins.files.text import edit
from workbench.runs.context import CallContext
from workbench.workspace.settings.schema import Settings


class Edit(TypedDict):
    old_string: str
    new_string: str
    replace_all: NotRequired[bool]


def tool(
    path: str,
    edits: list[Edit],
    encoding: str | None = None,
    *,
    ctx: CallContext,
    settings: Settings,
) -> str:
    return edit(path, edits, encoding, ctx, settings.capabilities.files)
