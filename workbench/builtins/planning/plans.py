"""Drafts a plan with the model, and follows it one step at a time."""

import secrets
from collections.abc import Mapping

from planner.drafting import draft
from planner.errors import Parked, PlanError, StepError, Stopped
from planner.plan import parse_plan
from planner.protocols import Json
from workbench.builtins.planning.store import PlanStep, PlanStore, StoredPlan
from workbench.errors import ToolError, WorkbenchError
from workbench.wiring import Context
from workbench.workspace.database import DatabaseError


def create(goal: str, ctx: Context) -> Json:
    if not goal.strip():
        raise ToolError("The goal is empty. Say what the plan is for.")
    plan_id = ctx.scope.run.note("plan-id", ctx.scope.path, f"plan_{secrets.token_hex(4)}")
    automatic = ctx.parts.settings.capabilities.planning.approval == "auto"
    plan = StoredPlan(id=plan_id, goal=goal, status="approved" if automatic else "draft", steps=[])
    plan.steps = _drafted(plan, {}, ctx)
    ctx.parts.service(PlanStore).save(plan, ctx.scope)
    return plan.model_dump()


def status(plan_id: str | None, ctx: Context) -> Json:
    return ctx.parts.service(PlanStore).get(plan_id, ctx.scope).model_dump()


def execute(plan_id: str | None, ctx: Context) -> Json:
    store, run = ctx.parts.service(PlanStore), ctx.scope.run
    # A resumed run goes over the plan as it first found it, and the journal answers for it.
    found = {"plan": status(plan_id, ctx), "executor": secrets.token_hex(8)}
    found = run.note("plan", ctx.scope.path, found)
    plan = StoredPlan.model_validate(found["plan"])
    if plan.status == "draft":
        _approve(plan, ctx)
    if not store.claim(plan.id, found["executor"]):
        state = store.get(plan.id, ctx.scope).status
        raise ToolError(f"The plan {plan.id} is {state}, and runs only once. Create another.")
    try:
        _follow(plan, ctx)
    except DatabaseError:
        raise  # No fault of the plan's, which goes on when its run is resumed.
    except (WorkbenchError, StepError, PlanError, Stopped, Parked) as error:
        if not (isinstance(error, Parked) and run.id):
            plan.status, plan.answer = "failed", None
            store.save(plan, ctx.scope)
        raise
    return plan.model_dump()


def _follow(plan: StoredPlan, ctx: Context) -> None:
    settings = ctx.parts.settings.capabilities.planning
    replans = settings.max_replans if settings.on_failure == "replan" else 0
    variables: dict[str, Json] = {}
    plan.status = "executing"
    while (failure := _run_pending(plan, variables, ctx)) is not None:
        if not replans:
            raise ToolError(f"The plan {plan.id} stopped at a failed step: {failure}")
        replans -= 1
        plan.steps += _drafted(plan, variables, ctx, failure)
        if settings.approval == "manual":
            _approve(plan, ctx)
    plan.status = "completed"
    ctx.parts.service(PlanStore).save(plan, ctx.scope)


def _run_pending(plan: StoredPlan, variables: dict[str, Json], ctx: Context) -> str | None:
    """The error that stopped them, if one did."""
    store = ctx.parts.service(PlanStore)
    pending = [each for each in plan.steps if each.status == "pending"]
    steps = parse_plan([each.step for each in pending])
    executor, path = ctx.agent().executor()
    frame = executor.frame(steps, variables)
    for index, (tracked, step) in enumerate(zip(pending, steps.steps, strict=True)):
        tracked.status = "in_progress"
        store.save(plan, ctx.scope)
        try:
            tracked.result = executor.run([step], frame, f"{path}/{index}")
        except StepError as error:
            tracked.status, tracked.error = "failed", str(error)
            for later in pending[index + 1 :]:
                later.status = "skipped"
            return str(error)
        tracked.error = frame.outcomes[-1].error
        tracked.status = "completed" if tracked.error is None else "failed"
        plan.answer = frame.said[-1] if frame.said else tracked.result
    return None


def _drafted(
    plan: StoredPlan, variables: Mapping[str, Json], ctx: Context, failure: str | None = None
) -> list[PlanStep]:
    prompts = ctx.parts.templates
    request = prompts.render("planning/draft.j2", goal=plan.goal, steps=plan.steps, failure=failure)
    steps = draft(plan.goal, request, ctx.agent().session(variables), prompts)
    return [PlanStep(step=step) for step in steps]


def _approve(plan: StoredPlan, ctx: Context) -> None:
    ctx.approval(ctx.parts.templates.render("planning/approval.j2", plan=plan).strip())
