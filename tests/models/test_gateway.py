import os
import subprocess
import sys
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor

import pytest

from planner.messages import Message, Request
from planner.schema import reply_schema
from tests.models.conftest import PICTURE, at
from tests.models.wire import Answer, anthropic_reply, ollama_reply, openai_reply
from tests.support.model_server import Refusal
from workbench.errors import ModelError
from workbench.models.target import ModelOptions

SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}}}
CHAT = "/chat/completions"


def asked(model):
    return [request["model"] for request in model.requests]


def failure(gateway, *args, **request):
    with pytest.raises(ModelError) as caught:
        gateway.ask(*args, **request)
    assert "\n" not in str(caught.value)
    return str(caught.value)


def test_a_reply_carries_its_tokens_and_cost(gateway, model):
    model.script("Hi")
    reply = gateway(model="gpt-4o-mini").ask()
    assert (reply.text, reply.prompt_tokens, reply.completion_tokens) == ("Hi", 100, 10)
    assert reply.cost == pytest.approx(100 * 0.15e-6 + 10 * 0.6e-6)


@pytest.mark.parametrize("provider", ["OPENAI", "MISTRAL", "DEEPSEEK", "GROQ"])
def test_a_key_alone_gives_a_model_that_answers(gateway, model, monkeypatch, provider):
    monkeypatch.delenv("OPENAI_API_KEY")
    model.respond = "{}"
    dotenv = {f"{provider}_API_KEY": "some-key", f"{provider}_API_BASE": model.url}
    reply = gateway(dotenv, model=None).ask(schema=SCHEMA, temperature=0, max_tokens=99)
    assert (reply.text, len(model.requests)) == ("{}", 1)
    assert reply.model.startswith(provider.lower())


def test_reasoning_and_truncation_are_reported(gateway, wire):
    wire.routes[CHAT] = openai_reply("Par", "length", reasoning_content="France, so")
    reply = gateway(**at(wire)).ask()
    assert (reply.text, reply.reasoning, reply.truncated) == ("Par", "France, so", True)


def test_schema_pictures_and_broken_text_reach_the_provider(gateway, model):
    model.script("{}")
    gateway().ask("caf\udce9", images=(PICTURE,), schema=SCHEMA)
    [request] = model.requests
    assert request["response_format"]["json_schema"]["schema"] == SCHEMA
    text, picture = request["messages"][0]["content"]
    assert (text["text"], picture["image_url"]["url"]) == ("caf?", PICTURE)


def test_a_refused_schema_is_dropped_and_not_sent_again(gateway, model, notices):
    model.script(Refusal(400, "response_format is not supported"), "one", "two")
    subject = gateway()
    assert [subject.ask(schema=SCHEMA).text for _ in range(2)] == ["one", "two"]
    assert ["response_format" in request for request in model.requests] == [True, False, False]
    assert len(notices) == 1


@pytest.mark.parametrize(
    ("schema", "options", "sent"),
    [
        (SCHEMA, {}, True),
        (reply_schema([]), {}, False),
        ({"type": "array", "items": {"type": ["object", "null"]}}, {}, False),
        (reply_schema([]), {"structured_output": True}, True),
    ],
)
def test_claude_is_not_held_to_an_object_that_it_could_only_leave_empty(
    gateway, wire, schema, options, sent
):
    wire.routes["/v1/messages"] = anthropic_reply("{}")
    settings = at(wire, model="anthropic/claude-sonnet-5-5", api_key_env="KEY", **options)
    gateway({"KEY": "secret"}, **settings).ask(schema=schema)
    assert ("output_format" in wire.seen[0].body) is sent


def test_an_alias_can_turn_schemas_off(gateway, wire):
    wire.routes[CHAT] = openai_reply("{}")
    gateway(**at(wire, structured_output=False)).ask(schema=SCHEMA)
    assert "response_format" not in wire.seen[0].body


def test_an_alias_sets_options_and_only_ollama_sees_the_window(gateway, model):
    model.respond = "ok"
    deep = {"model": "openai/big", "contextWindow": 32768, "temperature": 0.2, "max_tokens": 50}
    subject = gateway(model="deep", models={"deep": deep})
    subject.ask()
    subject.ask(choice=ModelOptions(temperature=0.9), temperature=0)
    first, second = model.requests
    assert (first["model"], first["temperature"], first["max_tokens"]) == ("big", 0.2, 50)
    assert "32768" not in str(first)
    assert second["temperature"] == 0.9


@pytest.mark.parametrize("name", ["qwen3-coder:30b", "ollama/qwen3-coder:30b"])
def test_ollama_gets_the_window_schema_and_pictures_in_one_request(
    gateway, wire, monkeypatch, name
):
    monkeypatch.setenv("OLLAMA_API_BASE", wire.url)
    wire.routes["/api/chat"] = ollama_reply("{}", thinking="hm")
    subject = gateway(model="deep", models={"deep": {"model": name, "context_window": 32768}})
    reply = subject.ask(schema=SCHEMA, images=(PICTURE,))
    [seen] = wire.seen
    assert (seen.body["model"], seen.body["format"]) == ("qwen3-coder:30b", SCHEMA)
    assert seen.body["options"]["num_ctx"] == 32768
    assert seen.body["messages"][0]["images"] == [PICTURE.partition(",")[2]]
    assert (reply.model, reply.reasoning, reply.prompt_tokens) == (
        "ollama/qwen3-coder:30b",
        "hm",
        7,
    )


def test_another_protocol_works_with_a_key_from_dotenv(gateway, wire):
    wire.routes["/v1/messages"] = anthropic_reply("Bonjour")
    dotenv = {"ANTHROPIC_API_KEY": "from-dotenv", "ANTHROPIC_API_BASE": wire.url}
    assert gateway(dotenv, model="anthropic/claude-sonnet-5-5").ask().text == "Bonjour"
    assert wire.seen[0].headers["x-api-key"] == "from-dotenv"
    assert "ANTHROPIC_API_KEY" not in os.environ


def test_an_alias_with_its_own_server_gets_only_its_own_key(gateway, wire, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "meant-for-openai")
    wire.routes[CHAT] = openai_reply("ok")
    gateway(**at(wire)).ask()
    gateway({"LAB": "lab-key"}, **at(wire, api_key_env="LAB")).ask()
    keys = [seen.headers["Authorization"] for seen in wire.seen]
    assert keys == ["Bearer no-key", "Bearer lab-key"]


def test_retries_are_bounded(gateway, wire):
    wire.routes[CHAT] = Answer({"error": {"message": "slow down"}}, 429, {"Retry-After": 0})
    assert "rate limit" in failure(gateway(**at(wire)))
    assert len(wire.seen) == 3


@pytest.mark.parametrize("status", [500, 503, 504])
def test_a_server_error_is_retried(gateway, model, status):
    model.script(Refusal(status, "no further information"), "ok")
    assert gateway().ask().text == "ok"
    assert len(model.requests) == 2


def test_a_long_retry_after_is_not_waited_for(gateway, wire):
    wire.routes[CHAT] = Answer({"error": {"message": "tomorrow"}}, 429, {"Retry-After": 86400})
    assert "rate limit" in failure(gateway(**at(wire)))
    assert len(wire.seen) == 1


@pytest.mark.parametrize(
    ("refusal", "expected"),
    [
        (Refusal(401, "Incorrect API key: test-key"), "Check OPENAI_API_KEY"),
        (Refusal(404, "no such model"), "openai/scripted was not found"),
        (Refusal(429, "You exceeded your current quota"), "no credit left"),
        (Refusal(400, "This model's maximum context length is 8 tokens"), "too long"),
        (Refusal(400, "request exceeds the available context size"), "too long"),
        (Refusal(400, "bad\nthing with test-key"), "refused the request: bad thing with [key]."),
    ],
)
def test_a_lasting_failure_is_one_line_one_call_and_no_key(
    gateway, model, capfd, refusal, expected
):
    model.respond = refusal
    with pytest.raises(ModelError) as caught:
        gateway().ask()
    assert expected in str(caught.value)
    assert "test-key" not in "".join(traceback.format_exception(caught.value))
    assert len(model.requests) == 1
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("body", [b"<html>Welcome</html>", {}, {"choices": []}])
def test_a_reply_that_is_no_completion_is_an_error(gateway, wire, body):
    wire.routes[CHAT] = Answer(body)
    assert failure(gateway(model_retries=0, **at(wire))).startswith("openai/x ")


def test_a_missing_key_names_its_variable(gateway):
    assert "Set OPENAI_API_KEY" in failure(gateway())


def test_a_refused_connection_names_the_address(gateway, closed_port, notices):
    hosted = failure(gateway({"OPENAI_API_KEY": "some-key"}))
    assert f"127.0.0.1:{closed_port}/v1: connection refused" in hosted
    assert "ollama serve" in failure(gateway(model="qwen3:8b"))
    assert notices == []


def test_ollama_without_the_model_says_to_pull_it(gateway, wire, monkeypatch):
    monkeypatch.setenv("OLLAMA_API_BASE", wire.url)
    wire.routes["/api/chat"] = Answer({"error": "model 'qwen3:8b' not found"}, 404)
    assert "ollama pull qwen3:8b" in failure(gateway(model="qwen3:8b"))
    assert [seen.path for seen in wire.seen] == ["/api/show", "/api/chat"]


def test_an_unknown_name_suggests_the_nearest_alias(gateway, capfd):
    assert "Did you mean fast?" in failure(gateway(model="fsat", models={"fast": "openai/a"}))
    assert capfd.readouterr() == ("", "")


def test_a_silent_model_times_out_without_a_retry(gateway, model):
    release = threading.Event()
    model.respond = lambda request: release.wait()
    try:
        assert "timed out after 0.3 s" in failure(gateway(), choice=ModelOptions(timeout=0.3))
    finally:
        release.set()
    assert len(model.requests) <= 1


def test_a_fallback_in_mid_run_gets_the_whole_transcript(gateway, model, wire, monkeypatch):
    monkeypatch.setenv("OLLAMA_API_BASE", wire.url)
    wire.routes["/api/chat"] = ollama_reply("second")
    model.script("first", Refusal(503))
    subject = gateway(model=["openai/a", "qwen3:8b"], model_retries=0)
    transcript = [Message.system("Be brief"), Message.user("One")]
    transcript += [Message.assistant(subject.complete(Request(transcript)).text)]
    transcript += [Message.user("Two")]
    assert subject.complete(Request(transcript)).model == "ollama/qwen3:8b"
    sent = [(each["role"], each["content"]) for each in wire.seen[-1].body["messages"]]
    assert sent == [(each.role, each.text) for each in transcript]


def test_a_model_that_is_down_is_not_asked_first_again(gateway, model, notices):
    model.script(Refusal(503), "one", "two")
    subject = gateway(model=["openai/a", "openai/b"], model_retries=0)
    assert [subject.ask().text for _ in range(2)] == ["one", "two"]
    assert asked(model) == ["a", "b", "b"]
    assert notices[0].endswith("Falling back to openai/b.")


def test_one_long_prompt_does_not_cost_a_model_its_place(gateway, model):
    model.script(Refusal(400, "maximum context length is 8"), "one", "two")
    subject = gateway(model=["openai/a", "openai/b"])
    subject.ask()
    subject.ask()
    assert asked(model) == ["a", "b", "a"]


def test_when_all_fail_each_reason_is_given(gateway, model):
    model.script(Refusal(404))
    message = failure(gateway(model=["openai/a", "anthropic/b"]))
    assert "(1) The model openai/a" in message
    assert "(2) anthropic/b needs a key" in message


def test_a_picture_goes_to_the_first_model_that_can_see(gateway, model):
    model.respond = "ok"
    blind = {"model": "openai/blind", "capabilities": ["text"]}
    subject = gateway(model=["blind", "openai/seeing"], models={"blind": blind})
    subject.ask()
    subject.ask(images=(PICTURE,))
    assert asked(model) == ["blind", "seeing"]
    assert "blind lacks image_input" in failure(
        subject, choice=ModelOptions("blind"), images=(PICTURE,)
    )


def test_requests_run_at_the_same_time(gateway, model):
    together = threading.Barrier(4, timeout=60)

    def echo(request):
        together.wait()
        return request["messages"][0]["content"]

    model.respond = echo
    with ThreadPoolExecutor(4) as pool:
        assert [reply.text for reply in pool.map(gateway().ask, "abcd")] == list("abcd")


def test_diagnosis_and_routing_import_nothing_heavy():
    program = """
import os, sys
from workbench.models.gateway import Gateway, ModelSettings
gateway = Gateway(ModelSettings(), lambda: os.environ)
assert gateway.diagnose() and gateway.names()
print(*{"litellm", "numpy", "xllamacpp", "huggingface_hub", "fastembed"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == ""
