from collections.abc import Callable, Mapping

from workbench.builtins.web.search import search
from workbench.runs.context import CallContext
from workbench.workspace.settings.schema import Settings


def tool(
    query: str,
    max_results: int = 5,
    *,
    ctx: CallContext,
    settings: Settings,
    variables: Callable[[], Mapping[str, str]],
) -> list[dict[str, str]]:
    return search(query, max_results, ctx, settings.capabilities.web, variables())
