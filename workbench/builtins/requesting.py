"""request_tools: finds the tools that the budget left out of the prompt."""

from workbench.errors import ToolError
from workbench.wiring import Context

MOST = 20


def request_tools(query: str, k: int, ctx: Context) -> list[dict[str, str]]:
    if not 1 <= k <= MOST:
        raise ToolError(f"k must be from 1 to {MOST}, not {k}.")
    parts = ctx.parts
    ranked = parts.finder.search(query, k=len(parts.catalog.tools()))
    usable = (tool for tool in ranked if tool.state == "live")
    found = [tool for tool in usable if parts.lookup.allows(tool.name, ctx.scope)][:k]
    for tool in found:
        ctx.offer(tool.name)
    return [{"name": tool.name, "description": tool.description} for tool in found]
