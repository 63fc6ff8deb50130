from typing import Any

from workbench.builtins.knowledge.base import KnowledgeBase, query
from workbench.runs.context import CallContext


def tool(
    question: str, k: int = 4, *, ctx: CallContext, knowledge: KnowledgeBase
) -> list[dict[str, Any]]:
    return query(question, k, ctx, knowledge)
