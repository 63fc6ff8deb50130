"""Steps as JSON in the text of a reply, which any model can write."""

import json
from collections.abc import Sequence
from contextlib import suppress

from planner.errors import PlanError
from planner.messages import Message, ModelInfo, Part, Reply, Request, Text
from planner.names import canonical
from planner.plan import parse_plan
from planner.previews import shorten_values
from planner.protocols import Json
from planner.schema import one_call_schema, reply_schema
from planner.session import Round
from planner.steps import Call, Step
from planner.strategies.strategy import Offer, Report

_MAX_REFUSED_TEXT = 4000


def request(messages: Sequence[Message], offer: Offer) -> Request:
    if not offer.model.small:
        return Request(messages, reply_schema(offer.tools))
    endings = [name for name in ("say", "fail") if name not in offer.withheld]
    tools = [tool for tool in offer.tools if canonical(tool.name) not in offer.withheld]
    return Request(messages, one_call_schema(tools, endings))


def exchange(
    reply: Reply, outcome: Round, report: Report, shorten: bool
) -> tuple[Message, list[Part]]:
    said = reply.text.strip()
    if outcome.refusal:
        said = shorten_values(said) if shorten else said[:_MAX_REFUSED_TEXT]
    elif shorten or reply.tool_calls or not said:
        steps = shorten_values(list(outcome.steps)) if shorten else outcome.steps
        said = json.dumps({"plan": steps}, ensure_ascii=False)
    # Providers refuse an empty message.
    return Message.assistant(said or "(nothing)"), [Text(report(outcome.results))]


def history(messages: Sequence[Message], model: ModelInfo) -> list[Message]:
    return list(map(_as_one_call, messages) if model.small else messages)


def stored_steps(message: Message) -> Sequence[Step]:
    """The steps of a chat's earlier message, if it is the model's."""
    if message.role == "assistant" and message.text.startswith('{"plan": '):
        with suppress(ValueError, PlanError):
            return parse_plan(json.loads(message.text)).steps
    return ()


def arguments_of(step: Step) -> Json:
    return step.args if isinstance(step, Call) else {"value": step.inputs()}


def _as_one_call(message: Message) -> Message:
    if not (steps := stored_steps(message)):
        return message
    call = {"name": steps[-1].type, "arguments": arguments_of(steps[-1])}
    return Message.assistant(json.dumps(call, ensure_ascii=False))
