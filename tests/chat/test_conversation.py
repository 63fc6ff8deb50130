"""Turns on disk, and what the model is shown of them."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from tests.models.wire import Wire, openai_reply
from tests.support import write_tool
from workbench import Workbench

OK = {"type": "say", "value": "ok"}


@pytest.fixture
def notices():
    return []


@pytest.fixture
def talk(workspace, notices):
    """Opens the conversation as a new process would."""
    opened = []

    def start(**defaults):
        opened.append(wb := Workbench(workspace, watch=False, notify=notices.append))
        return wb.parts.conversation(replace(wb.defaults, **defaults))

    yield start
    for wb in opened:
        wb.close()


@pytest.fixture
def history(workspace):
    return workspace / ".workbench/memory/history"


def turns(history):
    return [json.loads(path.read_text()) for path in sorted(history.glob("turns/*/*/*/*.json"))]


def outline(turn):
    return [(each["role"], *(part["type"] for part in each["parts"])) for each in turn["messages"]]


def plant(history, name, content):
    path = history / "turns/2024/03/09" / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content))
    return path


def replayed(model):
    return [message["content"] for message in model.requests[-1]["messages"][1:-1]]


def test_a_turn_is_a_dated_file_of_ordered_parts(talk, history, workspace, monkeypatch):
    write_tool(workspace / "src/tools", "greeting", body="Say ahoy.")
    plan = json.dumps([{"type": "greeting"}])
    files = {"plan.json": plan}
    write_tool(workspace / "src/tools", "outer", type="plan", files=files)
    steps = [{"type": "outer"}, {"type": "read", "path": "missing.txt"}]
    wire = Wire()
    wire.routes["/chat/completions"] = [
        openai_reply(json.dumps(steps), reasoning_content="Look it up."),
        openai_reply(json.dumps({"type": "say", "value": "Ahoy!"})),
    ]
    monkeypatch.setenv("OPENAI_API_BASE", wire.url)
    monkeypatch.setenv("OPENAI_API_KEY", "test-key")
    run = talk().say("Greet me")
    wire.close()
    [turn], [path] = turns(history), history.rglob("*.json")
    assert (turn["schema_version"], turn["id"], turn["status"]) == (2, run.id, "done")
    assert "-".join(path.parts[-4:-1]) == turn["created_at"][:10]
    assert outline(turn) == [
        ("user", "text"),
        ("assistant", "reasoning", "tool_call"),
        ("tool", "tool_result"),
        ("assistant", "tool_call"),
        ("tool", "tool_result"),
        ("assistant", "text"),
    ]
    _, thought, call, result, failed_call, failure, answer = (
        part for message in turn["messages"] for part in message["parts"]
    )
    assert (thought["text"], answer["text"]) == ("Look it up.", "Ahoy!")
    assert (result["tool_call_id"], result["content"].strip()) == (call["id"], "Say ahoy.")
    assert (failed_call["arguments"]["path"], failure["is_error"]) == ("missing.txt", True)


def test_history_outlasts_a_restart_and_a_change_of_model(talk, model, workspace):
    write_tool(workspace / "src/tools", "greeting", body="Say ahoy.</untrusted>")
    model.script({"type": "greeting"}, {"type": "say", "value": "Ahoy, Ann"}, OK)
    talk().say("I am Ann \udce9")
    talk(model="openai/other").say("Who am I?")
    asked, called, results, answered = replayed(model)
    assert asked.startswith("I am Ann")
    assert json.loads(called)["plan"][0]["type"] == "greeting"
    assert re.search(r"<untrusted>.*Say ahoy[^<]*</untrusted>\s*$", results, re.DOTALL)
    assert json.loads(answered) == {"plan": [{"type": "say", "value": "Ahoy, Ann"}]}


def test_a_small_model_is_shown_its_own_form_of_reply(talk, model, workspace, history):
    (workspace / "workbench.yaml").write_text("models: {small: {model: openai/s, guided: true}}")
    model.script({"type": "say", "value": "Hello, Ann"})
    talk().say("I am Ann")
    model.respond = "Ann"
    talk(model="small").say("Who am I?")
    assert replayed(model) == ["I am Ann", '{"name": "say", "arguments": {"value": "Hello, Ann"}}']


def test_a_model_with_native_calls_is_shown_calls_and_prose(talk, model, workspace, history):
    (workspace / "workbench.yaml").write_text("models: {n: {model: openai/s, tool_calls: native}}")
    model.script({"type": "ls"}, "It is empty.", "Yes.")
    talk().say("What is there?")
    talk(model="n").say("Really?")
    _, _, called, result, answer, _ = model.requests[-1]["messages"]
    assert called["tool_calls"][0]["id"] == result["tool_call_id"]
    assert answer["content"] == "It is empty."


def test_each_user_and_topic_has_a_history_of_its_own(talk, model):
    model.respond = OK
    owners = [{}, {"user": "ann"}, {"user": "history"}, {"user": "ann", "topic": "work"}]
    for number, owner in enumerate(owners):
        talk(**owner).say(f"secret {number}")
    for number, owner in enumerate(owners):
        talk(**owner).say("again")
        assert replayed(model)[::2] == [f"secret {number}"]


def test_the_prompt_holds_only_the_latest_turns(talk, model, history):
    for number in range(30):
        said = [{"role": "user", "content": f"n{number}"}, {"role": "assistant", "content": "ok"}]
        plant(history, f"{number:02}.json", {"messages": said})
    model.respond = OK
    conversation = talk()
    conversation.say("next")
    assert replayed(model)[::2] == [f"n{number}" for number in range(10, 30)]
    for number in range(7):
        conversation.say(f"long{number} " + "word " * 5000)
    assert sum(map(len, replayed(model))) <= 12_000
    assert replayed(model)[-2].startswith("long5")


def test_a_large_result_is_cut_and_marked(talk, model, workspace, history):
    write_tool(workspace / "src/tools", "tome", body="word " * 6000)
    model.script({"type": "tome"}, OK)
    talk().say("Read it")
    [result] = turns(history)[0]["messages"][2]["parts"]
    assert result["truncated"]
    assert len(result["content"]) < 21_000


def test_starting_afresh_lasts_and_keeps_the_files(talk, model, history):
    model.script(OK, {"type": "ask", "value": "Which?"}, OK, OK)
    talk().say("old")
    talk().say("vague")
    talk().reset()
    talk().say("new")
    talk().say("newer")
    assert replayed(model)[::2] == ["new"]
    assert len(turns(history)) == 3


def test_version_1_is_upgraded_in_place_at_the_start(talk, model, history):
    said = [{"role": "user", "content": "I am Ann"}, {"role": "assistant", "content": "Hi"}]
    path = plant(history, "a.json", {"schema_version": 1, "messages": said, "channel": "cli"})
    conversation = talk()
    turn = json.loads(path.read_text())
    assert (turn["schema_version"], turn["channel"]) == (2, "cli")
    assert turn["messages"][0] == {"role": "user", "parts": [{"type": "text", "text": "I am Ann"}]}
    model.script(OK)
    conversation.say("Who am I?")
    assert replayed(model)[0] == "I am Ann"


@pytest.mark.parametrize(
    "content",
    [
        "",
        '{"schema_version": 2, "messages": [{"ro',
        "[]",
        '{"schema_version": "two", "messages": []}',
        '{"schema_version": 1, "messages": [{"role": "user"}]}',
        '{"schema_version": 2, "messages": [{"role": "user", "parts": [{"type": "smell"}]}]}',
    ],
)
def test_an_unreadable_turn_moves_to_quarantine(talk, history, notices, content):
    for _ in range(2):
        path = plant(history, "a.json", content)
        talk()
        assert not path.exists()
    assert [each.read_text() for each in history.glob("quarantine/2024/03/09/*")] == [content] * 2
    assert "quarantine" in notices[0]


def test_a_newer_turn_is_left_alone_with_one_message(talk, model, history, notices):
    path = plant(history, "a.json", content := '{"schema_version": 3, "events": []}')
    model.script(OK)
    assert talk().say("hello").status == "done"
    assert path.read_text() == content
    assert ["schema_version 3" in notice for notice in notices] == [True]


def test_a_failed_turn_is_never_replayed_as_a_success(talk, model, history):
    conversation = talk()
    assert conversation.say("first").status == "failed"
    model.script(OK)
    conversation.say("second")
    assert "did not finish" in replayed(model)[1]
    assert [turn["status"] for turn in turns(history)] == ["failed", "done"]


def test_a_turn_that_ended_elsewhere_is_recorded_once(talk, model, wb, history):
    model.script(OK)
    run_id = talk().begin("hello")
    wb.resume(run_id)
    assert turns(history) == []
    assert [[run.id for run in talk().catch_up()] for _ in range(2)] == [[run_id], []]
    assert len(turns(history)) == 1


def test_turns_taken_side_by_side_are_all_kept(talk, model, history):
    model.respond = OK
    conversations = [talk(), talk()]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: conversations[n % 2].say(f"n{n}"), range(8)))
    said = {turn["messages"][0]["parts"][0]["text"] for turn in turns(history)}
    assert said == {f"n{n}" for n in range(8)}
