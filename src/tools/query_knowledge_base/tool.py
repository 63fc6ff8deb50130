from typing import Any

from workbench.builtins.knowledge.tools import query
from workbench.wiring import Context


def tool(question: str, k: int = 4, *, ctx: Context) -> list[dict[str, Any]]:
    return query(question, k, ctx)
