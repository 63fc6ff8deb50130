"""Steps as JSON in the text of a reply, which any model can write."""

import json
from collections.abc import Sequence

from planner.messages import Message, Part, Reply, Request, Text
from planner.previews import shortened
from planner.schema import one_call_schema, reply_schema
from planner.session import Round
from planner.strategies.strategy import Offer, Report

_MAX_REFUSED_TEXT = 4000


def request(messages: Sequence[Message], offer: Offer) -> Request:
    if not offer.model.small:
        return Request(messages, reply_schema(offer.tools))
    endings = ["fail"] if offer.must_act else ["say", "fail"]
    return Request(messages, one_call_schema(offer.tools, endings))


def exchange(
    reply: Reply, outcome: Round, report: Report, shorten: bool
) -> tuple[Message, list[Part]]:
    said = reply.text.strip()
    if outcome.refusal:
        said = shortened(said) if shorten else said[:_MAX_REFUSED_TEXT]
    elif shorten or reply.tool_calls or not said:
        steps = shortened(list(outcome.steps)) if shorten else outcome.steps
        said = json.dumps({"plan": steps}, ensure_ascii=False)
    # Providers refuse an empty message.
    return Message.assistant(said or "(nothing)"), [Text(report(outcome.results))]


def history(messages: Sequence[Message]) -> list[Message]:
    return list(messages)
