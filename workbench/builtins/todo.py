"""todo_read and todo_write: one checklist for each user and topic."""

import itertools
import json
from collections.abc import Mapping, Sequence

from planner.protocols import Json
from workbench.errors import ToolError
from workbench.runs.scope import Scope
from workbench.workspace.database import Database

MAX_CHARACTERS = 2000

MIGRATIONS = (("CREATE TABLE todo_lists (owner TEXT PRIMARY KEY, todos TEXT NOT NULL)",),)

Todo = dict[str, str]


class TodoStore:
    """A list is stored as one row, so that replacing it is atomic."""

    def __init__(self, database: Database, max_todos: int) -> None:
        self._database, self._max_todos = database, max_todos

    def read(self, scope: Scope, status: str | None) -> list[Todo]:
        rows = self._database.execute("SELECT todos FROM todo_lists WHERE owner = ?", scope.owner)
        todos: list[Todo] = json.loads(rows[0][0]) if rows else []
        return [todo for todo in todos if status in (None, todo["status"])]

    def replace(self, scope: Scope, given: Sequence[Mapping[str, Json]]) -> list[Todo]:
        if len(given) > self._max_todos:
            raise ToolError(
                f"{len(given)} todos are over the limit of {self._max_todos} "
                "(capabilities.todo.max_todos). Leave out those that are finished."
            )
        todos = _normalize(given)
        self._database.execute(
            "INSERT INTO todo_lists VALUES (?, ?)"
            " ON CONFLICT (owner) DO UPDATE SET todos = excluded.todos",
            scope.owner,
            json.dumps(todos),
        )
        return todos


def _normalize(given: Sequence[Mapping[str, Json]]) -> list[Todo]:
    """The todos, checked, each with an id and a status."""
    ids = [str(todo.get("id", "")) for todo in given]
    free = (number for number in map(str, itertools.count(1)) if number not in ids)
    todos: dict[str, Todo] = {}
    for position, (todo, own_id) in enumerate(zip(given, ids, strict=True)):
        content, name = todo["content"].strip(), own_id or next(free)
        if not content:
            raise ToolError(f"'todos.{position}.content' is empty. Say what is to be done.")
        if len(content) + len(own_id) > MAX_CHARACTERS:
            raise ToolError(f"'todos.{position}' is over {MAX_CHARACTERS} characters. Shorten it.")
        if name in todos:
            raise ToolError(f"Two todos have the id '{name}'. Give each its own, or none.")
        todos[name] = {"id": name, "content": content, "status": todo.get("status", "pending")}
    return list(todos.values())
