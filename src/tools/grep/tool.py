from workbench.builtins.files.search import FileSearch
from workbench.runs.context import CallContext
from workbench.workspace.settings.schema import Settings


def tool(
    pattern: str,
    path: str = ".",
    include: str = "*",
    ignore_case: bool = False,
    *,
    ctx: CallContext,
    settings: Settings,
) -> list[dict[str, str | int]]:
    return FileSearch(ctx, settings.capabilities.files).grep(pattern, path, include, ignore_case)
