"""send_to_agent and read_agent_inbox: messages between the agents of one user and topic."""

import json
import secrets
import time

from planner.names import canonical, did_you_mean
from planner.protocols import Json
from workbench.background.views import find_task, status_of
from workbench.errors import ToolError
from workbench.runs.profiles import profile_names
from workbench.runs.secrets import redact
from workbench.wiring import Context, Parts
from workbench.workspace.database import Database, Migration
from workbench.workspace.display import timestamp

MAIN = "main"
PRIORITIES = ("high", "normal", "low")
MAX_CHARACTERS = 20_000
MOST_READ = 100

_FIRST: Migration = (
    """CREATE TABLE agent_messages (
        id TEXT PRIMARY KEY, owner TEXT NOT NULL, recipient TEXT NOT NULL, sender TEXT NOT NULL,
        content TEXT NOT NULL, priority INTEGER NOT NULL, seen INTEGER NOT NULL,
        sent DOUBLE PRECISION NOT NULL)""",
    "CREATE INDEX agent_messages_by_inbox ON agent_messages (owner, recipient)",
)


class Inboxes:
    def __init__(self, parts: Parts) -> None:
        file = parts.workspace.state_folder() / "inboxes.db"
        self._database = Database.open(file, parts.database_url, "inboxes", (_FIRST,))
        expired = time.time() - parts.settings.retention.days * 86_400
        self._database.execute("DELETE FROM agent_messages WHERE seen = 1 AND sent < ?", expired)

    def send(self, target: str, message: str, priority: str, ctx: Context) -> Json:
        if not message.strip():
            raise ToolError("The message is empty. Say what the agent is to know.")
        if len(message) > MAX_CHARACTERS:
            raise ToolError(
                f"The message is over {MAX_CHARACTERS:,} characters. Name a file instead."
            )
        recipient, now = _recipient(target, ctx), time.time()
        content = json.dumps(redact(message, ctx.scope.run.secrets)[0])
        self._database.execute(
            "INSERT INTO agent_messages VALUES (?, ?, ?, ?, ?, ?, 0, ?)",
            *(secrets.token_hex(8), ctx.scope.owner, recipient, _names(ctx)[0]),
            *(content, PRIORITIES.index(priority), now),
        )
        return {"delivered_to": recipient, "priority": priority, "delivered_at": timestamp(now)}

    def read(self, unread_only: bool, limit: int, ctx: Context) -> list[Json]:
        """The unread by priority and age, then the others, newest first. Reading marks them."""
        if not 1 <= limit <= MOST_READ:
            raise ToolError(f"'limit' is from 1 to {MOST_READ}, not {limit}.")
        names, owner = _names(ctx), ctx.scope.owner
        with self._database.exclusive(f"inboxes {owner}"):
            rows = self._database.execute(
                "SELECT id, sender, sent, content, priority, seen FROM agent_messages"
                " WHERE owner = ? AND recipient IN (?, ?) AND seen <= ?"
                " ORDER BY seen, (1 - seen) * priority, (1 - 2 * seen) * sent LIMIT ?",
                *(owner, names[0], names[-1], int(not unread_only), limit),
            )
            for row in rows:
                self._database.execute("UPDATE agent_messages SET seen = 1 WHERE id = ?", row[0])
        return [
            {
                "sender": sender,
                "timestamp": timestamp(sent),
                "content": json.loads(content),
                "priority": PRIORITIES[priority],
                "read": bool(seen),
            }
            for _, sender, sent, content, priority, seen in rows
        ]

    def close(self) -> None:
        self._database.close()


def _names(ctx: Context) -> list[str]:
    """The one or two names of the agent that is calling. The first signs its messages."""
    scope = ctx.scope
    profile = [canonical(scope.profile)] if scope.profile else []
    run = ctx.parts.journal.get(scope.run.id, steps=False) if scope.run.id else None
    if run and run.request.background:
        return [run.id, *profile]
    return (profile or ["sub-agent"]) if scope.sub_agent else [MAIN, *profile]


def _recipient(target: str, ctx: Context) -> str:
    name, journal = canonical(target.strip()), ctx.parts.journal
    if name == "parent":
        parent = ctx.scope.run.id and journal.get(ctx.scope.run.id, steps=False).parent
        return parent if parent and journal.get(parent, steps=False).request.background else MAIN
    known = [MAIN, *map(canonical, profile_names(ctx.parts.settings))]
    if name in known:
        return name
    if not name.startswith("task"):
        raise ToolError(
            f"There is no agent '{target}'.{did_you_mean(name, known)} "
            f"Give a task's id, 'parent', or one of: {', '.join(known)}."
        )
    if (task := find_task(target, ctx)).finished:
        raise ToolError(f"Task {task.id} is {status_of(task)}, so it would never read that.")
    return task.id
