"""The goal loop: the model replies with steps and sees their results, until it answers."""

import time
from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import partial

from planner.check import check_plan
from planner.errors import ContextOverflow, PlanError, Stopped
from planner.messages import Message, ModelInfo, Reply, Request
from planner.protocols import Json, Prompts, Situation
from planner.replies import find_steps, read_reply, without_thoughts
from planner.session import Round, Session
from planner.transcript import Summary, Transcript, Turn

_SHRINKS = 4
_WAITING_SECONDS = 0.5
"""Repeated steps that take this long are waiting for something, and are bounded by time."""


def run_goal(
    goal: str,
    session: Session,
    prompts: Prompts,
    situation: Situation,
    history: Sequence[Message] = (),
    images: Sequence[str] = (),
) -> Json:
    """The answer to `goal`. Raises Parked or Stopped, and lets the model's own errors through."""
    transcript = Transcript(prompts, goal, session.variables, situation, history, images)
    limits = session.limits
    seen: list[Json] = []
    fruitless, rounds_left = 0, limits.max_rounds
    while rounds_left:
        session.round += 1
        if (reply := _next_reply(goal, session, transcript)) is None:
            continue
        began = time.monotonic()
        outcome = session.attempt(partial(read_reply, reply, transcript.offered, session.variables))
        if outcome.answered:
            return outcome.results[-1].value
        slow = time.monotonic() - began >= _WAITING_SECONDS and not outcome.failed
        gist = [outcome.steps, [(result.value, result.error) for result in outcome.results]]
        repeated = not outcome.refusal and gist in seen
        polls = not outcome.refusal and any(steps == outcome.steps for steps, _ in seen)
        waiting = polls and session.decide("waited", partial(bool, slow))
        seen.append(gist)
        rounds_left -= not waiting
        fruitless = fruitless + 1 if (repeated or outcome.refusal) and not waiting else 0
        if fruitless > limits.max_retries:
            raise Stopped(_why_stopped(outcome, fruitless))
        transcript.turns.append(
            Turn(reply, outcome, repeated and not waiting, rounds_left, waiting)
        )
    raise Stopped(
        f"No answer within the limit of {limits.max_rounds} rounds. "
        "Raise limits.max_rounds in workbench.yaml, or narrow the goal."
    )


def draft_plan(goal: str, asked: str, session: Session, prompts: Prompts) -> list[Json]:
    """The steps of the first reply to `asked` that passes the check. None of them is run."""
    transcript = Transcript(prompts, asked, {})
    corrections: list[Message] = []

    def build(model: ModelInfo) -> Request:
        request = transcript.request(replace(model, tool_calls="json"))
        return replace(request, messages=[*request.messages, *corrections])

    def ask() -> tuple[Reply, dict[str, Json]]:
        transcript.brief(session.toolbox.briefing(goal))
        return session.model.complete(build), {}

    def check(reply: Reply) -> Json:
        try:
            plan = read_reply(reply, transcript.offered, session.variables)
            if not reply.tool_calls and find_steps(reply.text) is None:
                raise PlanError("The reply holds no JSON.")
            check_plan(plan, session.toolbox, session.variables)
        except PlanError as error:
            return {"error": str(error)}
        return {"error": None, "draft": plan.source}

    for attempt in range(session.limits.max_retries + 1):
        reply, _ = session.reply(ask, f"draft.{attempt}")
        verdict = session.decide(f"check.{attempt}", partial(check, reply))
        if not verdict["error"]:
            return list(verdict["draft"])
        corrections += [
            Message.assistant(reply.text.strip() or "(nothing)"),
            Message.user(prompts.render("planning/refused.j2", refusal=verdict["error"])),
        ]
    raise PlanError(f"The model wrote no usable plan. The last problem: {verdict['error']}")


def _next_reply(goal: str, session: Session, transcript: Transcript) -> Reply | None:
    """None for a round in which nothing happened."""
    # Version 0.1's guided mode journalled steps with no reply, and choices that led to no step.
    if session.has("check") and (session.has("choice") or not session.has("reply")):
        return Reply("")
    if session.has("choice"):
        return None
    reply, record = session.reply(partial(_ask, goal, session, transcript))
    transcript.add_tools(record.get("tools", ()))
    transcript.summary = Summary(**record["summary"]) if "summary" in record else transcript.summary
    return reply


def _ask(goal: str, session: Session, transcript: Transcript) -> tuple[Reply, dict[str, Json]]:
    """The reply, and what a replay needs to rebuild the transcript."""
    kept: dict[str, Json] = {"tools": transcript.brief(session.toolbox.briefing(goal))}
    model = session.model

    def attempt() -> Reply:
        unsummarised = len(transcript.turns) - transcript.summary.turns
        if unsummarised > 1 and not transcript.fits(model.info()):
            turns = len(transcript.turns) - 1
            written = model.complete(partial(transcript.summary_request, turns))
            text = without_thoughts(written.text)
            if written.truncated or not text:
                text = f"{transcript.summary.text}\n{text}\n(These notes are incomplete.)".strip()
            transcript.summary = Summary(text, turns)
            kept["summary"] = asdict(transcript.summary)
        return model.complete(transcript.request)

    for _ in range(_SHRINKS):
        try:
            return attempt(), kept
        except ContextOverflow:
            if not transcript.shrink(model.info()):
                raise
    return attempt(), kept


def _why_stopped(last: Round, rounds: int) -> str:
    if last.refusal:
        return f"The model sent no usable steps in {rounds} replies. The last: {last.refusal}"
    errors = [result.error for result in last.results if result.error]
    cause = f" The last error: {errors[-1]}" if errors else ""
    return f"The model kept repeating the same steps with the same results.{cause}"
