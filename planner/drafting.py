"""Asks the model for a whole plan and checks it, running none of it."""

from functools import partial

from planner.check import check_plan
from planner.errors import PlanError
from planner.loop import read_reply, request_for
from planner.messages import Message, Reply
from planner.protocols import Json, Prompts
from planner.session import Session


def draft(goal: str, asked: str, session: Session, prompts: Prompts) -> list[Json]:
    """The steps of the first reply to `asked` that passes the check. Raises PlanError."""
    transcript = [Message.user(asked)]

    def check(reply: Reply) -> Json:
        try:
            plan = read_reply(reply)
            check_plan(plan, session.toolbox, session.variables)
        except PlanError as error:
            return {"error": str(error)}
        return {"error": None, "draft": plan.source}

    for attempt in range(session.limits.max_retries + 1):
        request = partial(request_for, goal, session.toolbox, prompts, transcript)
        reply = session.reply(request, f"draft.{attempt}")
        verdict = session.decide(f"check.{attempt}", partial(check, reply))
        if not verdict["error"]:
            return list(verdict["draft"])
        transcript += [
            Message.assistant(reply.text.strip() or "(nothing)"),
            Message.user(prompts.render("planning/refused.j2", refusal=verdict["error"])),
        ]
    raise PlanError(f"The model wrote no usable plan. The last problem: {verdict['error']}")
