"""Finds tasks, and describes them for people and for models."""

from planner.names import did_you_mean
from planner.protocols import Json
from workbench.background.registry import WorkerRegistry
from workbench.display import one_line, timestamp
from workbench.errors import InputError, ToolError
from workbench.runs.journal import RunStore
from workbench.runs.records import Run
from workbench.runs.runner import Runner
from workbench.runs.scope import owner_of


class TaskReader:
    def __init__(self, runner: Runner, journal: RunStore, registry: WorkerRegistry) -> None:
        self._runner, self._journal, self._registry = runner, journal, registry

    def find(self, task_id: str, owner: str) -> Run:
        """Takes the id, or the sentence in which `delegate` gave it."""
        wanted = task_id.strip().removeprefix("Task ").removesuffix(" started")
        try:
            task = self._journal.get(wanted, steps=False)
            request = task.request
            own = request.background and owner_of(request.user, request.topic) == owner
            if own and task.id == wanted:
                return self._runner.detect_interruption(task)
        except InputError:
            pass
        hint = did_you_mean(wanted, [each.id for each in self._journal.tasks(owner)])
        raise ToolError(f"There is no task '{task_id}'.{hint} list_tasks shows the tasks.")

    def describe(self, task: Run) -> dict[str, Json]:
        return _describe(task, self._registry.skip_reasons())

    def describe_all(self, owner: str | None, status: str, limit: int) -> list[dict[str, Json]]:
        """The unfinished tasks, then the others, newest first."""
        # The status that is shown is not a column, so a filter has to read more rows.
        stored = self._journal.tasks(owner, limit if status == "all" else limit + 10_000)
        tasks = map(self._runner.detect_interruption, stored)
        chosen = [task for task in tasks if status in ("all", task.task_status)]
        skip_reasons = self._registry.skip_reasons()
        return [_describe(task, skip_reasons) for task in chosen[:limit]]


def _describe(task: Run, skip_reasons: dict[str, str]) -> dict[str, Json]:
    detail = None
    if not task.finished:
        queued = "Queued for a worker." if task.updated == task.created else None
        detail = task.advice or skip_reasons.get(task.id) or queued
    request = task.request
    return {
        "task_id": task.id,
        "description": one_line(task.goal, 200),
        "status": task.task_status,
        "detail": detail,
        "result": task.answer,
        "error": task.error,
        "profile": request.profile,
        "job": request.job,
        "parent": task.parent,
        "user": request.user,
        "topic": request.topic,
        "commit": (request.toolset or {}).get("commit") or None,
        "created_at": timestamp(task.created),
        "updated_at": timestamp(task.updated),
        "completed_at": timestamp(task.updated) if task.finished else None,
        "seconds": round(task.seconds, 3),
    }
