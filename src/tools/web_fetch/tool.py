from workbench.capabilities.web.fetching import fetch
from workbench.parts import Context


def tool(url: str, *, ctx: Context) -> str:
    return fetch(url, ctx)
