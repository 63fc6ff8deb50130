"""The goal loop: the model replies with steps, sees their results, and ends with `say`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from planner.errors import PlanError, Stopped
from planner.executor import DEFAULT_LIMITS, Limits
from planner.guided.guide import Guide
from planner.messages import Message, Reply, Request
from planner.names import canonical
from planner.plan import Plan
from planner.previews import escape_tags, preview, shown_notes, tool_card
from planner.protocols import Journal, Json, Model, Prompts, Toolbox
from planner.replies import parse_reply
from planner.schema import reply_schema
from planner.session import Round, Session

_MAX_RESULTS = 40
_MAX_REFUSED_TEXT = 4000


def run_goal(
    goal: str,
    model: Model,
    toolbox: Toolbox,
    journal: Journal,
    prompts: Prompts,
    *,
    variables: Mapping[str, Json] | None = None,
    history: Sequence[Message] = (),
    images: Sequence[str] = (),
    limits: Limits = DEFAULT_LIMITS,
    path: str = "",
    guided: bool = False,
) -> Json:
    """The answer to `goal`. Raises Parked or Stopped, and lets the model's own errors through.

    `guided` is for a model too small to plan: it chooses among prepared steps instead.
    """
    session = Session(model, toolbox, journal, variables or {}, limits, path)
    if guided:
        return Guide(goal, session, prompts, history, images).answer()
    given = {name: preview(value, limits.preview) for name, value in session.variables.items()}
    opening = prompts.render("planner/goal.j2", goal=goal, variables=given).strip()
    transcript = [*history, Message.user(opening, tuple(images))]
    return _Conversation(goal, session, prompts, transcript).answer()


@dataclass
class _Conversation:
    goal: str
    session: Session
    prompts: Prompts
    transcript: list[Message]

    def answer(self) -> Json:
        seen: list[Json] = []
        fruitless = 0
        while True:
            self.session.next_round()
            reply = self.session.reply(self._request)
            outcome = self.session.attempt(partial(read_reply, reply))
            if outcome.answered:
                return outcome.results[-1].value
            gist = [outcome.steps, [(result.value, result.error) for result in outcome.results]]
            repeated = not outcome.refusal and gist in seen
            seen.append(gist)
            fruitless = fruitless + 1 if repeated or outcome.refusal else 0
            if fruitless > self.session.limits.max_retries:
                raise Stopped(_why_stopped(outcome, fruitless))
            said = reply.text[:_MAX_REFUSED_TEXT] if outcome.refusal else reply.text
            # Providers refuse an empty message.
            self.transcript.append(Message.assistant(said.strip() or "(nothing)"))
            self.transcript.append(Message.user(self._report(outcome, repeated)))

    def _request(self) -> Request:
        return request_for(self.goal, self.session.toolbox, self.prompts, self.transcript)

    def _report(self, outcome: Round, repeated: bool) -> str:
        recent = outcome.results[-_MAX_RESULTS:]
        room = self.session.limits.preview * 4 // max(4, len(recent))
        results = []
        for result in recent:
            text = preview(result.value, room) if result.error is None else result.error[:4000]
            results.append(replace(result, value=escape_tags(text) if result.untrusted else text))
        return self.prompts.render(
            "planner/results.j2",
            refusal=outcome.refusal,
            results=results,
            omitted=len(outcome.results) - len(recent),
            failed=outcome.failed,
            repeated=repeated,
        ).strip()


def request_for(
    goal: str, toolbox: Toolbox, prompts: Prompts, transcript: Sequence[Message]
) -> Request:
    """Asks for the next steps, with the tools that are on offer now."""
    briefing = toolbox.briefing(goal)
    system = prompts.render(
        "planner/system.j2",
        tools=[tool_card(tool) for tool in briefing.tools],
        offered={canonical(tool.name) for tool in briefing.tools},
        instructions=briefing.instructions,
        notes=shown_notes(briefing.notes),
    )
    return Request([Message.system(system.strip()), *transcript], reply_schema(briefing.tools))


def read_reply(reply: Reply) -> Plan:
    if reply.truncated:
        raise PlanError("The reply was cut off at the length limit. Send a shorter one.")
    return parse_reply(reply.text)


def _why_stopped(last: Round, rounds: int) -> str:
    if last.refusal:
        return f"The model sent no usable steps in {rounds} replies. The last: {last.refusal}"
    errors = [result.error for result in last.results if result.error]
    cause = f" The last error: {errors[-1]}" if errors else ""
    return f"The model kept repeating the same steps with the same results.{cause}"
