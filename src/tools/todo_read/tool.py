from typing import Literal

from workbench.builtins.todo import TodoStore
from workbench.runs.context import CallContext


def tool(
    status_filter: Literal["pending", "in_progress", "completed", "cancelled"] | None = None,
    *,
    ctx: CallContext,
    todo_store: TodoStore,
) -> list[dict[str, str]]:
    return todo_store.read(ctx.scope, status_filter)
