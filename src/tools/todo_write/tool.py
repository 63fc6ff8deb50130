from typing import Literal, NotRequired, TypedDict

from workbench.builtins.todo import TodoStore
from workbench.runs.context import CallContext


class Todo(TypedDict):
    content: str
    status: NotRequired[Literal["pending", "in_progress", "completed", "cancelled"]]
    id: NotRequired[str | int]


def tool(todos: list[Todo], *, ctx: CallContext, todo_store: TodoStore) -> list[dict[str, str]]:
    return todo_store.replace(ctx.scope, todos)
