"""The journal's tables. Columns that hold a value, a request or an error hold it as JSON."""

from workbench.workspace.database import Migration

_FIRST: Migration = (
    """CREATE TABLE runs (
        id TEXT PRIMARY KEY, parent TEXT, request TEXT NOT NULL, status TEXT NOT NULL,
        answer TEXT NOT NULL DEFAULT 'null', error TEXT NOT NULL DEFAULT 'null',
        waiting TEXT NOT NULL DEFAULT 'null', cancelled INTEGER NOT NULL DEFAULT 0,
        model_calls INTEGER NOT NULL DEFAULT 0, tokens BIGINT NOT NULL DEFAULT 0,
        cost DOUBLE PRECISION NOT NULL DEFAULT 0, seconds DOUBLE PRECISION NOT NULL DEFAULT 0,
        created DOUBLE PRECISION NOT NULL, updated DOUBLE PRECISION NOT NULL,
        task_owner TEXT, clone TEXT NOT NULL DEFAULT '')""",
    "CREATE INDEX runs_by_age ON runs (created)",
    "CREATE INDEX runs_by_status ON runs (status, created)",
    "CREATE INDEX runs_by_task_owner ON runs (task_owner, created)",
    """CREATE TABLE steps (
        run TEXT NOT NULL, path TEXT NOT NULL, position INTEGER NOT NULL, kind TEXT NOT NULL,
        type TEXT NOT NULL, state TEXT NOT NULL, digest TEXT, seconds DOUBLE PRECISION NOT NULL,
        content TEXT NOT NULL, secrets TEXT NOT NULL, PRIMARY KEY (run, path))""",
    """CREATE TABLE calls (
        tool TEXT NOT NULL, number BIGINT NOT NULL, digest TEXT, ok INTEGER NOT NULL,
        content TEXT NOT NULL, complete INTEGER NOT NULL, run TEXT,
        at DOUBLE PRECISION NOT NULL, seconds DOUBLE PRECISION NOT NULL,
        PRIMARY KEY (tool, number))""",
    "CREATE INDEX calls_by_age ON calls (at)",
    """CREATE TABLE tool_usage (
        tool TEXT PRIMARY KEY, calls BIGINT NOT NULL, failures BIGINT NOT NULL,
        seconds DOUBLE PRECISION NOT NULL, last_call DOUBLE PRECISION NOT NULL)""",
    """CREATE TABLE goals_served (
        tool TEXT NOT NULL, goal TEXT NOT NULL, at DOUBLE PRECISION NOT NULL,
        PRIMARY KEY (tool, goal))""",
)

MIGRATIONS = (_FIRST,)
