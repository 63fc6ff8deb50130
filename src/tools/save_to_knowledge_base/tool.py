from workbench.capabilities.knowledge.tools import save
from workbench.parts import Context


def tool(
    content: str, source: str = "agent", tags: list[str] | None = None, *, ctx: Context
) -> str:
    return save(content, source, tags or [], ctx)
