from workbench.builtins.files.text import edit
from workbench.runs.context import CallContext
from workbench.workspace.settings.schema import Settings


def tool(
    path: str,
    old_string: str,
    new_string: str,
    replace_all: bool = False,
    encoding: str | None = None,
    *,
    ctx: CallContext,
    settings: Settings,
) -> str:
    change = {"old_string": old_string, "new_string": new_string, "replace_all": replace_all}
    return edit(path, [change], encoding, ctx, settings.capabilities.files)
