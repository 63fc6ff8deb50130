from typing import Any

from workbench.builtins.knowledge.base import KnowledgeBase
from workbench.builtins.knowledge.tools import query
from workbench.runs.context import CallContext


def tool(
    question: str, k: int = 4, *, ctx: CallContext, knowledge: KnowledgeBase
) -> list[dict[str, Any]]:
    return query(question, k, ctx, knowledge)
