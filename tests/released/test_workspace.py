"""A workspace written by the released version opens whole, and its parked runs resume."""

import json
import sys
import tarfile
from pathlib import Path

import pytest

HERE = Path(__file__).parent
MANIFEST = json.loads((HERE / "manifest.json").read_text())
RUNS = MANIFEST["runs"]
STEP_FIELDS = ("type", "ok", "value", "error", "args", "digest", "path")


@pytest.fixture
def workspace(tmp_path):
    with tarfile.open(HERE / "workspace.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path / "workspace"


@pytest.fixture
def chat(cli, tmp_path, monkeypatch):
    def send(text):
        (tmp_path / "input").write_text(text)
        with (tmp_path / "input").open() as lines, monkeypatch.context() as patch:
            patch.setattr(sys, "stdin", lines)
            return cli("chat")

    return send


def say(value):
    return {"plan": [{"type": "say", "value": value}]}


def select(records, *fields):
    return [{field: record[field] for field in fields} for record in records]


def stamps(workspace):
    """One line for each call of the tool `stamp`, so a repeated step would show."""
    return (workspace / "work/stamps.txt").read_text().split()


def test_the_tools_are_listed_as_they_were(cli):
    fields = ("name", "type", "description", "parameters", "state", "digest", "reviewed")
    tools = [tool for tool in cli("tools", "--json").json if tool["source"] == "workspace"]
    assert select(tools, *fields) == select(MANIFEST["tools"], *fields)


def test_a_tool_of_each_type_runs(wb, model):
    model.script("Bees.")
    assert wb.call("scale", {"n": 2}) == 6
    assert wb.call("greet", {"who": "Ann"}) == "Hello, Ann!"
    assert "Lead with the answer." in wb.call("house-style")
    assert wb.call("gist", {"input": "A long text about bees."}) == "Bees."


def test_the_ledger_keeps_its_history(wb, cli):
    log = MANIFEST["log"]
    assert {"promote", "reject", "rollback", "adopt"} <= {entry["action"] for entry in log}
    fields = ("commit", "date", "action", "tool", "digest", "origin", "model", "run", "reviewer")
    assert select(cli("log", "--json").json, *fields) == select(log, *fields)
    unreviewed = {tool["name"] for tool in MANIFEST["tools"] if not tool["reviewed"]}
    assert {problem.tool for problem in wb.verify().problems} == unreviewed


def test_a_version_from_the_history_can_be_restored(wb):
    newer = next(entry for entry in wb.log("scale") if entry.action == "promote")
    wb.rollback("scale", to=newer.commit)
    assert wb.call("scale", {"n": 2}) == 8


def test_the_proposals_keep_their_reports(wb, cli):
    fields = ("name", "digest", "passed", "stale")
    staged = cli("staged", "--json").json
    assert select(staged, *fields) == select(MANIFEST["staged"], *fields)
    for now, then in zip(staged, MANIFEST["staged"], strict=True):
        gates = select(now["gates"], "name", "status")
        assert all(gate in gates for gate in select(then["gates"], "name", "status"))
    wb.promote("halve")
    assert wb.call("halve", {"n": 5}) == 2.5


def test_a_rejected_proposal_is_still_recoverable(cli):
    assert "rude" in cli("staged", "--kept").out


def test_the_runs_keep_their_steps(cli):
    fields = ("id", "status", "answer", "error", "goal", "usage")
    for then in RUNS.values():
        now = cli("runs", then["id"], "--json").json
        now["usage"] = {name: now["usage"][name] for name in then["usage"]}
        assert select([now], *fields) == select([then], *fields)
        assert select(now["steps"], *STEP_FIELDS) == select(then["steps"], *STEP_FIELDS)
    waiting = {run["id"] for run in cli("runs", "--waiting", "--json").json}
    assert waiting == {run["id"] for run in RUNS.values() if run["status"] == "waiting"}


def test_memory_todos_and_knowledge_are_kept(wb):
    assert "oolong" in wb.call("memory_read", {"path": "drink.md"})
    assert [todo["content"] for todo in wb.call("todo_read")] == ["Order tea"]
    for question, answer in [("When is the boiler serviced?", "March"), ("spare key", "shed")]:
        assert answer in str(wb.call("query_knowledge_base", {"question": question})[0])


def test_the_chat_remembers_its_turns(chat, model):
    model.script(say("You are Ann."))
    assert chat("Who am I?\n").out == "You are Ann.\n"
    assert all(text in model.prompt() for text in ("I keep bees", "Noted, Ann.", "You keep bees."))


def test_the_settings_and_overridden_templates_apply(wb, model):
    model.script({"type": "scale", "n": 3, "out": "$n"}, say("$n"))
    assert wb.run("Scale 3.", model="main").answer == 9
    assert "Our own system template." in model.prompt()
    assert "Our own results template." in model.prompt()
    assert "web_fetch" not in {tool.name for tool in wb.tools()}


def test_a_plan_parked_on_a_question_resumes(cli, workspace):
    done = cli("resume", RUNS["ask"]["id"], "--answer", "green", "--json").json
    assert (done["status"], done["answer"]) == ("done", "Door in green")
    assert stamps(workspace) == ["ask", "json"]


@pytest.mark.parametrize(
    ("name", "reply", "answer"),
    [
        ("json", "$result3", 42),
        ("guided", "$result2", "GOOD DAY"),
        ("guided-lookups", "$result4", "good night"),
    ],
)
def test_a_goal_parked_on_a_review_resumes(wb, workspace, model, name, reply, answer):
    parked = RUNS[name]
    tool, before = parked["waiting"]["subject"], parked["steps"]
    model.respond = say(reply)
    assert wb.resume(parked["id"]).status == "waiting"

    wb.promote(tool)
    done = wb.resume(parked["id"]).to_json()

    assert (done["status"], done["answer"]) == ("done", answer), done["error"]
    kept, added = done["steps"][: len(before)], done["steps"][len(before) :]
    assert select(kept, *STEP_FIELDS, "seconds") == select(before, *STEP_FIELDS, "seconds")
    assert [step["type"] for step in added] == [tool, "say"]
    assert stamps(workspace) == ["ask", "json"]
    assert tool not in {proposal.name for proposal in wb.staged()}
