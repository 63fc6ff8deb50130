"""Native tool calls, streaming and odd replies, over OpenAI's protocol."""

import json
import re
from dataclasses import replace

import pytest

from planner.errors import ContextOverflow, Stopped
from planner.messages import (
    Function,
    Image,
    Message,
    ModelInfo,
    Request,
    Text,
    ToolCall,
    ToolResult,
)
from tests.models.conftest import PICTURE, at
from tests.models.wire import Answer, openai_reply
from tests.support.model_server import RawMessage, Refusal, ToolCalls
from workbench.errors import ModelError
from workbench.models.target import ModelOptions
from workbench.models.wire import function_parameters

CHAT = "/chat/completions"
READ = Function("read", "Reads.", {"type": "object", "properties": {"path": {"type": "string"}}})
GOAL = Request([Message.user("Read a.txt")], functions=[READ])


def for_model(info):
    return GOAL if info.tool_calls == "native" else replace(GOAL, functions=())


def history(*ids, **fields):
    messages = [Message.user("Go")]
    for each in ids:
        messages.append(Message("assistant", (ToolCall(each, "read", {}),), **fields))
        messages.append(Message("user", (ToolResult(each, "read", "ok"),)))
    return Request(messages, functions=[READ])


def test_info_comes_from_the_settings_then_the_table(gateway):
    own = {"model": "gpt-4o-mini", "tool_calls": "json", "context_window": 900, "guided": True}
    subject = gateway(models={"own": own, "forced": {"model": "x/y", "tool_calls": "native"}})
    assert subject.info(ModelOptions("openai/scripted")) == ModelInfo("json", 32_000)
    assert subject.info(ModelOptions("openai/gpt-4o-mini")) == ModelInfo(
        "native", 128_000, sees_images=True
    )
    assert subject.info(ModelOptions("openrouter/openai/gpt-5.4")).tool_calls == "native"
    assert subject.info(ModelOptions("own")) == ModelInfo("json", 900, small=True, sees_images=True)
    assert subject.info(ModelOptions("forced")).tool_calls == "native"


def test_calls_come_back_with_their_usage(gateway, model, streaming):
    model.script(ToolCalls(("read", {"path": "a"}), ("read", '{"path": '), ("read", ""), text="So"))
    reply = gateway(model="gpt-4o-mini").complete(replace(GOAL, must_call=True), **streaming)
    assert [call.arguments for call in reply.tool_calls] == [{"path": "a"}, '{"path": ', {}]
    assert (reply.text, reply.prompt_tokens, reply.completion_tokens) == ("So", 100, 10)
    assert reply.cost == pytest.approx(100 * 0.15e-6 + 10 * 0.6e-6)
    [request] = model.requests
    assert request["tools"][0]["function"]["parameters"] == READ.parameters
    assert (request["tool_choice"], request.get("stream", False)) == ("required", bool(streaming))


def test_a_stream_shows_text_and_calls_in_pieces(gateway, model):
    model.script(ToolCalls(("read", {"path": "a"}), text="Look"))
    pieces = []
    gateway().complete(GOAL, on_text=pieces.append)
    assert pieces[:2] == ["Lo", "ok"]
    assert "".join(pieces) == 'Look\nread {"path": "a"}'


def test_results_lead_the_text_and_images_of_their_message(gateway, model):
    model.script("ok")
    call = Message("assistant", (ToolCall("c1", "read", "{oops"),), cache=True)
    result = Message("user", (ToolResult("c1", "read", "caf\udce9"), Text("Also"), Image(PICTURE)))
    gateway().complete(Request([Message.user("Go"), call, result], functions=[READ]))
    _, called, answered, rest = model.requests[0]["messages"]
    assert json.loads(called["tool_calls"][0]["function"]["arguments"]) == {"invalid_json": "{oops"}
    assert answered == {"role": "tool", "tool_call_id": "c1", "content": "caf?"}
    assert [part["type"] for part in rest["content"]] == ["text", "image_url"]
    assert "cache_control" not in str(model.requests)


def test_missing_and_repeated_ids_are_replaced(gateway, model, streaming):
    function = {"name": "read", "arguments": "{}"}
    calls = [
        {"id": each, "type": "function", "function": function} for each in ("", "old", "a", "a")
    ]
    model.script(RawMessage(tool_calls=calls))
    ids = {call.id for call in gateway().complete(history("old"), **streaming).tool_calls}
    assert len(ids - {"", "old"}) == 4


def test_mistral_gets_the_ids_and_the_order_of_roles_that_it_accepts(gateway, model):
    model.script("ok")
    dotenv = {"MISTRAL_API_KEY": "some-key", "MISTRAL_API_BASE": model.url}
    request = history("toolu_01", "toolu_01", "abcDEF123")
    request.messages.append(Message.user("Go on"))
    gateway(dotenv, model="mistral/mistral-large-latest").complete(request)
    messages = model.requests[0]["messages"]
    ids = [each["tool_calls"][0]["id"] for each in messages if each.get("tool_calls")]
    assert ids == [each["tool_call_id"] for each in messages if each["role"] == "tool"]
    assert all(re.fullmatch("[a-zA-Z0-9]{9}", each) for each in ids)
    assert len(set(ids)) == 3
    assert [each["role"] for each in messages[-3:]] == ["tool", "assistant", "user"]


@pytest.mark.parametrize("name", ["files.read", "größe", "2fa", "x" * 70])
def test_a_name_that_providers_refuse_is_changed_and_changed_back(gateway, model, name):
    model.respond = lambda request: ToolCalls((request["tools"][0]["function"]["name"], {}))
    reply = gateway().complete(replace(GOAL, functions=[replace(READ, name=name)]))
    assert reply.tool_calls[0].name == name
    assert re.fullmatch(r"[\w-]{1,64}", model.requests[0]["tools"][0]["function"]["name"], re.ASCII)


def test_parameters_lose_our_keywords_and_have_their_references_inlined():
    colour = {"enum": ["red"], "x-secret": True}
    headers = {"properties": {"x-key": {"$ref": "#/$defs/Colour"}}, "default": {"x-key": "red"}}
    schema = {"properties": {"headers": headers}, "$defs": {"Colour": colour}, "x-order": []}
    assert function_parameters(schema) == {
        "type": "object",
        "properties": {"headers": {**headers, "properties": {"x-key": {"enum": ["red"]}}}},
    }


def test_a_recursive_definition_is_kept():
    node = {"properties": {"next": {"$ref": "#/$defs/Node"}}}
    sent = function_parameters(
        {"properties": {"a": {"$ref": "#/$defs/Node"}}, "$defs": {"Node": node}}
    )
    assert (sent["properties"]["a"], sent["$defs"]) == (node, {"Node": node})


def test_reasoning_goes_back_only_to_the_model_that_wrote_it(gateway, model, streaming):
    call = {"id": "c1", "type": "function", "function": {"name": "read", "arguments": "{}"}}
    model.script(RawMessage(tool_calls=[call], reasoning_content="I wonder"), "ok", "ok")
    subject = gateway()
    data = json.loads(json.dumps(subject.complete(GOAL, **streaming).provider_data))
    subject.complete(history("c1", provider_data=data))
    subject.complete(history("c1", provider_data=data), ModelOptions("openai/other"))
    assert model.requests[1]["messages"][1]["reasoning_content"] == "I wonder"
    assert "I wonder" not in str(model.requests[2])


def test_a_fallback_gets_a_request_of_its_own(gateway, model):
    model.script(Refusal(404), "ok")
    gateway(model=["gpt-4o-mini", "openai/plain"]).complete(for_model)
    assert ["tools" in request for request in model.requests] == [True, False]


@pytest.mark.parametrize(
    "refusal",
    [
        Refusal(400, '"auto" tool choice requires --enable-auto-tool-choice'),
        Refusal(404, "No endpoints found that support tool use"),
        Refusal(500, "tools param requires --jinja flag"),
    ],
)
def test_refused_tools_turn_a_guess_into_json_for_good(gateway, model, notices, refusal):
    model.script(refusal, "one", "two")
    subject = gateway(model="gpt-4o-mini")
    assert [subject.complete(for_model).text for _ in range(2)] == ["one", "two"]
    assert ["tools" in request for request in model.requests] == [True, False, False]
    assert (subject.info().tool_calls, len(notices)) == ("json", 1)


def test_refused_tools_are_an_error_where_the_settings_ask_for_them(gateway, model):
    model.respond = Refusal(400, "tools are not supported")
    subject = gateway(model="own", models={"own": {"model": "openai/x", "tool_calls": "native"}})
    with pytest.raises(ModelError, match="tools are not supported"):
        subject.complete(for_model)
    assert len(model.requests) == 1


def test_a_refused_forced_call_keeps_the_tools(gateway, model):
    model.script(Refusal(400, "Thinking may not be enabled when tool_choice forces tool use"), "ok")
    gateway(model="gpt-4o-mini").complete(lambda info: replace(for_model(info), must_call=True))
    assert ("tools" in model.requests[1], "tool_choice" in model.requests[1]) == (True, False)


def test_a_server_that_refuses_streams_gets_plain_requests(gateway, model):
    model.script(Refusal(400, "Unknown field: stream_options"), "one", "two")
    subject, pieces = gateway(), []
    for _ in range(2):
        subject.complete(GOAL, on_text=pieces.append)
    assert pieces == ["one", "two"]
    assert [bool(request.get("stream")) for request in model.requests] == [True, False, False]


def test_a_plain_answer_to_a_stream_request_is_used(gateway, wire):
    wire.routes[CHAT] = openai_reply("Whole")
    pieces = []
    assert gateway(**at(wire)).complete(GOAL, on_text=pieces.append).text == "Whole"
    assert (pieces, len(wire.seen)) == (["Whole"], 1)


def test_a_stream_that_breaks_off_is_an_error(gateway, wire):
    chunk = json.dumps({"id": "1", "choices": [{"index": 0, "delta": {"content": "Par"}}]})
    wire.routes[CHAT] = Answer(
        f"data: {chunk}\n\n".encode(), 200, {"Content-Type": "text/event-stream"}
    )
    with pytest.raises(ModelError, match="Retry later"):
        gateway(model_retries=0, **at(wire)).complete(GOAL, on_text=len)


def test_cancelling_ends_a_stream_without_a_fallback(gateway, model):
    model.respond = "Long reply"
    pieces = []
    with pytest.raises(Stopped):
        gateway(model=["openai/a", "openai/b"]).complete(
            GOAL, on_text=pieces.append, cancelled=lambda: bool(pieces)
        )
    assert (pieces, len(model.requests)) == (["Long "], 1)


@pytest.mark.parametrize("names", [["openai/a"], ["openai/a", "openai/b"]])
def test_an_overflow_can_be_told_from_other_errors(gateway, model, names, streaming):
    model.respond = Refusal(400, "This model's maximum context length is 8 tokens")
    with pytest.raises(ContextOverflow) as caught:
        gateway(model=names).complete(GOAL, **streaming)
    assert isinstance(caught.value, ModelError)


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        (RawMessage(refusal="I cannot help."), "declined to answer: I cannot help."),
        (RawMessage("The first half", "content_filter"), "the rest of its reply .content filter"),
        (RawMessage(None, "content_filter"), "withheld its reply .content filter"),
    ],
)
def test_a_withheld_reply_is_an_error(gateway, model, streaming, reply, expected):
    model.respond = reply
    with pytest.raises(ModelError, match=expected):
        gateway().complete(replace(GOAL, schema={"type": "object"}), **streaming)
    assert len(model.requests) == 1


@pytest.mark.parametrize(("finish_reason", "text"), [("stop", "Paris"), ("length", "")])
def test_finished_reasoning_stands_in_for_a_missing_text(
    gateway, model, streaming, finish_reason, text
):
    model.script(RawMessage(None, finish_reason, reasoning_content="Paris"))
    reply = gateway().complete(GOAL, **streaming)
    assert (reply.text, reply.truncated) == (text, finish_reason == "length")


@pytest.mark.parametrize("reason", ["error", "insufficient_system_resource"])
def test_a_reply_that_the_provider_abandoned_is_asked_for_again(gateway, model, streaming, reason):
    model.script(RawMessage("Par", reason), "Paris")
    assert gateway().complete(GOAL, **streaming).text == "Paris"


def test_a_cut_off_call_is_marked_as_truncated(gateway, model, streaming):
    model.script(ToolCalls(("read", '{"path": "a'), finish_reason="length"))
    assert gateway().complete(GOAL, **streaming).truncated


def groq_failing(gateway, wire, generation, in_stream=False):
    error = {"message": "Failed to call a function.", "code": "tool_use_failed"}
    body = {"error": {**error, "failed_generation": generation}}
    event = f"event: error\ndata: {json.dumps(body)}\n\n".encode()
    wire.routes[CHAT] = (
        Answer(event, 200, {"Content-Type": "text/event-stream"})
        if in_stream
        else Answer(body, 400)
    )
    dotenv = {"GROQ_API_KEY": "some-key", "GROQ_API_BASE": wire.url}
    return gateway(dotenv, model="groq/openai/gpt-oss-120b", model_retries=0)


@pytest.mark.parametrize(
    ("generation", "text", "arguments"),
    [
        ('<function=read{"path": "a"}</function>', "", [{"path": "a"}]),
        ('<function=read>{"path": "a"}<function=read>{"path"', "", [{"path": "a"}, '{"path"']),
        ('{"name": "read", "arguments": {"path": "a"}}', "", [{"path": "a"}]),
        ("It is Paris.", "It is Paris.", []),
    ],
)
def test_groq_s_failed_generation_is_the_reply(
    gateway, wire, streaming, generation, text, arguments
):
    reply = groq_failing(gateway, wire, generation).complete(GOAL, **streaming)
    assert reply.text == text
    assert [(call.name, call.arguments) for call in reply.tool_calls] == [
        ("read", each) for each in arguments
    ]


def test_groq_s_failed_generation_is_found_in_a_stream(gateway, wire):
    subject = groq_failing(gateway, wire, "<function=read>{}</function>", in_stream=True)
    assert subject.complete(GOAL, on_text=len).tool_calls[0].name == "read"


def test_an_unreadable_generation_is_quoted_and_is_no_answer(gateway, wire):
    with pytest.raises(ModelError, match="failed_generation: '<tool_call>oops'"):
        groq_failing(gateway, wire, "<tool_call>oops").complete(for_model)
