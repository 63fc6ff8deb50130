from workbench.builtins.knowledge.base import KnowledgeBase, save
from workbench.runs.context import CallContext


def tool(
    content: str,
    source: str = "agent",
    tags: list[str] | None = None,
    *,
    ctx: CallContext,
    knowledge: KnowledgeBase,
) -> str:
    return save(content, source, tags or [], ctx, knowledge)
