from workbench.builtins.files.text import read
from workbench.runs.context import CallContext
from workbench.workspace.settings.schema import Settings


def tool(
    path: str, offset: int = 1, limit: int | None = None, *, ctx: CallContext, settings: Settings
) -> str:
    return read(path, offset, limit, ctx, settings.capabilities.files)
