from workbench.builtins.requesting import request_tools
from workbench.wiring import Context


def tool(query: str, k: int = 5, *, ctx: Context) -> list[dict[str, str]]:
    return request_tools(query, k, ctx)
