from workbench.builtins.files.search import FileSearch
from workbench.runs.context import CallContext
from workbench.workspace.settings.schema import Settings


def tool(pattern: str, path: str = ".", *, ctx: CallContext, settings: Settings) -> list[str]:
    return FileSearch(ctx, settings.capabilities.files).glob(pattern, path)
