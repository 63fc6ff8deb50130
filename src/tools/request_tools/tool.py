from workbench.capabilities.requesting import request_tools
from workbench.parts import Context


def tool(query: str, k: int = 5, *, ctx: Context) -> list[dict[str, str]]:
    return request_tools(query, k, ctx)
