from typing import Literal, NotRequired, TypedDict

from workbench.builtins.todo import Todos
from workbench.wiring import Context


class Todo(TypedDict):
    content: str
    status: NotRequired[Literal["pending", "in_progress", "completed", "cancelled"]]
    id: NotRequired[str | int]


def tool(todos: list[Todo], *, ctx: Context) -> list[dict[str, str]]:
    return ctx.parts.service(Todos).replace(ctx.scope, todos)
