from workbench.builtins.web.fetching import fetch
from workbench.wiring import Context


def tool(url: str, *, ctx: Context) -> str:
    return fetch(url, ctx)
