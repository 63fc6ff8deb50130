from workbench.builtins.web.searching import search
from workbench.wiring import Context


def tool(query: str, max_results: int = 5, *, ctx: Context) -> list[dict[str, str]]:
    return search(query, max_results, ctx)
