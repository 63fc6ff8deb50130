"""Steps as the provider's own tool calls."""

from collections.abc import Sequence
from dataclasses import replace

from planner.arguments import inline_refs
from planner.messages import (
    Function,
    Message,
    ModelInfo,
    Part,
    Reply,
    Request,
    Text,
    ToolCall,
    ToolResult,
)
from planner.names import FALLBACK_STEPS, canonical
from planner.previews import shorten_values, tool_card
from planner.protocols import Json
from planner.references import as_text
from planner.replies import RUN_STEPS, function_name, steps_of_call
from planner.session import Round
from planner.strategies import json_steps
from planner.strategies.strategy import Offer, Report


def _takes(name: str, **schema: Json) -> Json:
    return {"type": "object", "properties": {name: schema}, "required": [name]}


_FAIL = Function("fail", "Give up: the goal cannot be reached.", FALLBACK_STEPS["fail"])
_CONTROLS = (
    _FAIL,
    Function("ask", "Ask what only the user can tell you.", _takes("value", type="string")),
    Function("say", "Give the final answer, as plain text does.", _takes("value", type="string")),
    Function(
        "show",
        "Read a kept result again, or on from where it was cut.",
        {
            **FALLBACK_STEPS["show"],
            "properties": {
                **FALLBACK_STEPS["show"]["properties"],
                "value": {"type": "string", "description": "A reference to a kept result."},
            },
        },
    ),
    Function(
        RUN_STEPS,
        "Run several steps at once, with loops, conditions or results that feed later steps.",
        # As text, since some providers write only the keys that a schema lists.
        _takes("steps", type="string", description="A JSON list of steps."),
    ),
)


def request(messages: Sequence[Message], offer: Offer) -> Request:
    taken = {canonical(tool.name) for tool in offer.tools}
    controls = (_FAIL,) if offer.model.small else _CONTROLS
    # The controls come first, so that a tool that joins later is added at the end.
    functions = [each for each in controls if canonical(each.name) not in taken]
    for tool in offer.tools:
        description = f"{tool.description}\n{tool_card(tool).notes}".strip()
        functions.append(
            Function(function_name(tool.name), description, inline_refs(tool.parameters))
        )
    return Request(messages, functions=functions, must_call="say" in offer.withheld)


def exchange(
    reply: Reply, outcome: Round, report: Report, shorten: bool
) -> tuple[Message, list[Part]]:
    if not reply.tool_calls:
        return json_steps.exchange(reply, outcome, report, shorten)
    said: list[Part] = [Text(reply.text)] if reply.text.strip() else []
    answers: list[Part] = []
    first = 0
    for call in reply.tool_calls:
        arguments = call.arguments if isinstance(call.arguments, dict) else {}
        said.append(replace(call, arguments=shorten_values(arguments) if shorten else arguments))
        if outcome.refusal:
            text = "Not run." if answers else report(())
        else:
            # Only run_steps stands for more than one step.
            single = canonical(str(outcome.steps[first].get("type"))) == canonical(call.name)
            span = range(first, first + (1 if single else len(steps_of_call(call, ()))))
            own = [result for result in outcome.results if result.index in span]
            stopped = outcome.failed and not own
            text = "Not run: an earlier call failed." if stopped else report(own)
            first = span.stop
        answers.append(ToolResult(call.id, call.name, text))
    return Message("assistant", tuple(said), provider_data=reply.provider_data), answers


def history(messages: Sequence[Message], model: ModelInfo) -> list[Message]:
    """Shown JSON steps as its own past replies, a model would go on writing those."""
    converted: list[Message] = []
    calls: list[ToolCall] = []
    for number, message in enumerate(messages):
        if calls:
            texts = [message.text, *["See the first result."] * (len(calls) - 1)]
            parts = (ToolResult(c.id, c.name, text) for c, text in zip(calls, texts, strict=True))
            converted.append(Message("user", tuple(parts)))
            calls = []
        elif not (steps := json_steps.stored_steps(message)):
            converted.append(message)
        elif steps[0].type == "say":
            converted.append(Message.assistant(as_text(steps[0].inputs()) or "..."))
        else:
            for index, step in enumerate(steps):
                args = json_steps.arguments_of(step)
                calls.append(ToolCall(f"past{number:03}{index:02}", function_name(step.type), args))
            converted.append(Message("assistant", tuple(calls)))
    return converted
