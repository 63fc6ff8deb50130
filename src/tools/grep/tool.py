from workbench.builtins.files.searching import Search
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
    return Search(ctx, settings.capabilities.files).grep(pattern, path, include, ignore_case)
