from workbench.builtins.files.searching import Search
from workbench.runs.context import CallContext
from workbench.workspace.settings.schema import Settings


def tool(path: str = ".", *, ctx: CallContext, settings: Settings) -> list[str]:
    return Search(ctx, settings.capabilities.files).ls(path)
