"""The tools that start, follow and cancel tasks, each within one user and topic."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace

from planner.names import canonical, did_you_mean
from planner.protocols import Json
from workbench.background.roster import Roster
from workbench.background.tasks import Tasks
from workbench.errors import InputError, ToolError
from workbench.models.options import ModelOptions
from workbench.runs.journal import new_run_id
from workbench.runs.profiles import SHORTHANDS
from workbench.runs.records import Run, RunRequest
from workbench.runs.scope import Scope, owner_of
from workbench.runs.secrets import redact
from workbench.wiring import Context, Parts
from workbench.workspace.display import one_line, timestamp

LONGEST_WAIT = 600
MOST_LISTED = 200
_CANCEL_SECONDS = 5
_POLL_SECONDS = 0.05


def spawn_agent(
    task: str, context: str, model: str | None, tools: Sequence[str] | None, ctx: Context
) -> Json:
    if not task.strip():
        raise ToolError("The task is empty. Say what the sub-agent is to do.")
    if model:
        ctx.parts.gateway.names(ModelOptions(model=model, by_agent=True))
    scope = ctx.scope
    if tools is not None:
        spelled = [each for tool in tools for each in SHORTHANDS.get(canonical(tool), [tool])]
        scope = scope.narrowed([ctx.agent().toolbox.describe(name).name for name in spelled])
    goal = ctx.parts.templates.render("tasks/goal.j2", task=task, context=context).strip()
    task_id = _start(goal, model or _inherited_model(ctx), None, scope, ctx)
    for name in ("get_task_result", "get_task_status", "cancel_task"):
        ctx.offer(name)
    return {"task_id": task_id, "status": "running"}


def delegate(profile: str, message: str, options: Mapping[str, bool], ctx: Context) -> Json:
    if unknown := sorted(options.keys() - {"async"}):
        raise ToolError(f"delegate has no '{unknown[0]}'. It takes: profile, message, async.")
    if not message.strip():
        raise ToolError("The message is empty. Say what the sub-agent is to do.")
    if not options.get("async"):
        return ctx.pursue(message, profile=profile)
    model = None if ctx.parts.profiles.find(profile).model else _inherited_model(ctx)
    task_id = _start(message, model, profile, ctx.scope, ctx)
    for name in ("get_task_result", "task_status"):
        ctx.offer(name)
    return f"Task {task_id} started"


def get_task_status(task_id: str, ctx: Context) -> Json:
    shown = _shown(find_task(task_id, ctx), ctx.parts)
    return {key: shown[key] for key in ("task_id", "status", "detail", "created_at", "updated_at")}


def get_task_result(task_id: str, wait: float, ctx: Context) -> Json:
    if not 0 <= wait <= LONGEST_WAIT:
        raise ToolError(f"'wait' is from 0 to {LONGEST_WAIT} seconds, not {wait:g}.")
    task = find_task(task_id, ctx)
    if wait and task.status == "running" and task.id != ctx.scope.run.id:
        ctx.parts.service(Tasks).adopt(task.id)
        task = _settled(task, wait, ctx)
        if task.status == "running" and (trouble := ctx.parts.service(Tasks).trouble):
            raise ToolError(f"Task {task.id} is still queued. {trouble}")
    shown = _shown(task, ctx.parts)
    keys = ("task_id", "status", "result", "error", "detail", "completed_at")
    return {key: shown[key] for key in keys}


def list_tasks(status: str, ctx: Context) -> list[Json]:
    keys = ("task_id", "description", "status", "created_at")
    listed = listing(ctx.parts, ctx.scope.owner, status, MOST_LISTED)
    return [{key: task[key] for key in keys} for task in listed]


def task_status(action: str, task_id: str | None, ctx: Context) -> Json:
    if action == "list":
        return list_tasks("all", ctx)
    if not task_id:
        raise ToolError("The action 'get' needs a task_id. The action 'list' shows them.")
    return _shown(find_task(task_id, ctx), ctx.parts)


def cancel_task(task_id: str, ctx: Context) -> Json:
    task = find_task(task_id, ctx)
    if not task.finished:
        task = _settled(ctx.parts.runner.cancel(task.id), _CANCEL_SECONDS, ctx)
        if status_of(task) == "cancelled":
            return {"task_id": task.id, "status": "cancelled"}
    raise ToolError(f"Task {task.id} has already ended: it is {status_of(task)}.")


def find_task(task_id: str, ctx: Context) -> Run:
    """Takes the id, or the sentence in which `delegate` gave it."""
    wanted = task_id.strip().removeprefix("Task ").removesuffix(" started")
    try:
        task = ctx.parts.journal.get(wanted, steps=False)
        request = task.request
        if (
            task.id == wanted
            and request.background
            and owner_of(request.user, request.topic) == ctx.scope.owner
        ):
            return ctx.parts.runner.seen(task)
    except InputError:
        pass
    known = [each.id for each in ctx.parts.journal.tasks(ctx.scope.owner)]
    raise ToolError(
        f"There is no task '{task_id}'.{did_you_mean(wanted, known)} list_tasks shows the tasks."
    )


def listing(parts: Parts, owner: str | None, status: str, limit: int) -> list[dict[str, Json]]:
    """The unfinished tasks, then the others, newest first."""
    # A task's status is not stored as it is shown, so a filter has to look further back.
    stored = parts.journal.tasks(owner, limit if status == "all" else limit + 10_000)
    chosen = [task for task in map(parts.runner.seen, stored) if status in ("all", status_of(task))]
    hindrances = parts.service(Roster.of).hindrances() if chosen else {}
    return [_described(task, hindrances) for task in chosen[:limit]]


def status_of(task: Run) -> str:
    if task.status == "done":
        return "completed"
    return "cancelled" if task.cancelled else task.status


def _start(goal: str, model: str | None, profile: str | None, scope: Scope, ctx: Context) -> str:
    folder = scope.files.parents[1] if scope.owner else scope.files
    request = RunRequest(
        goal=redact(goal, scope.run.secrets)[0],
        model=model,
        profile=profile,
        files=replace(ctx.parts.workspace, files=folder).chosen_files,
        user=scope.user,
        topic=scope.topic,
        allowed=None if scope.allowed is None else sorted(scope.allowed),
        sub_agent=True,
    )
    task_id: str = scope.run.note("task", scope.path, f"task_{new_run_id()}")
    ctx.parts.service(Tasks).start(request, task_id, scope.run.id)
    return task_id


def _inherited_model(ctx: Context) -> str | None:
    """Spelled out, since a worker may have been started with another default."""
    chosen = ctx.scope.choice.model
    if not chosen and not ctx.parts.settings.background_model:
        chosen = ctx.parts.variables().get("WORKBENCH_MODEL")
    return ",".join(chosen) if isinstance(chosen, tuple) else chosen or None


def _settled(task: Run, seconds: float, ctx: Context) -> Run:
    deadline = time.monotonic() + seconds
    while task.status == "running" and time.monotonic() < deadline:
        ctx.scope.check()
        if ctx.parts.service(Tasks).trouble:
            break
        time.sleep(_POLL_SECONDS)
        task = ctx.parts.journal.get(task.id, steps=False)
    return task


def _shown(task: Run, parts: Parts) -> dict[str, Json]:
    return _described(task, parts.service(Roster.of).hindrances())


def _described(task: Run, hindrances: dict[str, str]) -> dict[str, Json]:
    detail = None
    if not task.finished:
        queued = "Queued for a worker." if task.updated == task.created else None
        detail = task.advice or hindrances.get(task.id) or queued
    request = task.request
    return {
        "task_id": task.id,
        "description": one_line(task.goal, 200),
        "status": status_of(task),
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
