from workbench.builtins.knowledge.tools import save
from workbench.wiring import Context


def tool(
    content: str, source: str = "agent", tags: list[str] | None = None, *, ctx: Context
) -> str:
    return save(content, source, tags or [], ctx)
