from typing import NotRequired, TypedDict

from workbench.builtins.files.editing import edit
from workbench.wiring import Context


class Edit(TypedDict):
    old_string: str
    new_string: str
    replace_all: NotRequired[bool]


def tool(path: str, edits: list[Edit], *, ctx: Context) -> str:
    return edit(path, edits, ctx)
