"""Keeps plans and their progress, apart for each user and topic."""

import json
import time
from typing import Literal

from pydantic import BaseModel

from planner.protocols import Json
from workbench.errors import ToolError
from workbench.runs.scope import Scope
from workbench.runs.secrets import redact
from workbench.wiring import Parts
from workbench.workspace.database import Database

MIGRATIONS = (
    (
        """CREATE TABLE plans (id TEXT PRIMARY KEY, owner TEXT NOT NULL, executor TEXT,
            content TEXT NOT NULL, created DOUBLE PRECISION NOT NULL)""",
    ),
)


class PlanStep(BaseModel):
    step: Json
    status: Literal["pending", "in_progress", "completed", "failed", "skipped"] = "pending"
    result: Json = None
    error: str | None = None


class StoredPlan(BaseModel):
    id: str
    goal: str
    status: Literal["draft", "approved", "executing", "completed", "failed"]
    steps: list[PlanStep]
    answer: Json = None


class PlanStore:
    def __init__(self, parts: Parts) -> None:
        file = parts.workspace.state_folder() / "plans.db"
        self._database = Database.open(file, parts.database_url, "plans", MIGRATIONS)

    def save(self, plan: StoredPlan, scope: Scope) -> None:
        content = json.dumps(redact(plan.model_dump(), scope.run.secrets)[0])
        self._database.execute(
            "INSERT INTO plans VALUES (?, ?, NULL, ?, ?)"
            " ON CONFLICT (id) DO UPDATE SET content = excluded.content",
            *(plan.id, scope.owner, content, time.time()),
        )

    def get(self, plan_id: str | None, scope: Scope) -> StoredPlan:
        """With no id, the newest."""
        rows = self._database.execute(
            "SELECT content FROM plans WHERE owner = ? AND id = COALESCE(?, id)"
            " ORDER BY created DESC LIMIT 1",
            *(scope.owner, plan_id),
        )
        if not rows:
            which = f"no plan '{plan_id}'" if plan_id else "no plan yet"
            raise ToolError(f"There is {which}. Make one with plan_create.")
        return StoredPlan.model_validate(json.loads(rows[0][0]))

    def claim(self, plan_id: str, executor: str) -> bool:
        """Whether this executor is the plan's first, so that no plan runs twice."""
        return bool(
            self._database.execute(
                "UPDATE plans SET executor = ? WHERE id = ? AND COALESCE(executor, ?) = ?"
                " RETURNING id",
                *(executor, plan_id, executor, executor),
            )
        )

    def close(self) -> None:
        self._database.close()
