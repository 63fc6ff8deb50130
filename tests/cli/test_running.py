"""Exit statuses, JSON documents and what people read."""

import json
import subprocess
import sys

import pytest

from tests.support import write_tool
from tests.support.command import Command

ECHO = "def tool(value):\n    print('stray')\n    return value\n"


@pytest.fixture
def plan(tmp_path):
    def write(*steps):
        (tmp_path / "plan.json").write_text(json.dumps(steps))
        return tmp_path / "plan.json"

    return write


def test_exec_prints_the_answer_alone_and_progress_apart(cli, workspace, plan):
    write_tool(workspace / "src/tools", "echo", ECHO)
    done = cli("exec", plan({"type": "echo", "value": "$who"}), "--var", "who=Ann")
    assert (done.status, done.out) == (0, "Ann\n")
    assert "echo value=Ann" in done.err


def test_the_json_of_a_run_has_the_promised_shape(cli, plan):
    document = cli("exec", plan({"type": "say", "value": "$n"}), "--var", "n=3", "--json").json
    assert (document["status"], document["answer"], document["error"]) == ("done", 3, None)
    assert [(s["type"], s["ok"], s["value"]) for s in document["steps"]] == [("say", True, 3)]
    assert (document["usage"]["model_calls"], document["usage"]["tokens"]) == (0, 0)
    assert cli("--json", "runs").json[0]["id"] == document["id"]


@pytest.mark.parametrize(
    ("typed", "bound"), [("1.10", "1.10"), ("007", "007"), ("[1]", [1]), ("NaN", "NaN")]
)
def test_a_variable_is_json_only_where_nothing_is_lost(cli, plan, typed, bound):
    said = cli("exec", plan({"type": "say", "value": "$v"}), "--var", f"v={typed}", "--json")
    assert said.json["answer"] == bound


def test_a_plan_that_fails_its_check_runs_no_step(cli, plan):
    failed = cli("exec", plan({"type": "say", "value": "hi"}, {"type": "nope"}), "--json")
    assert (failed.status, failed.json["status"], failed.json["steps"]) == (1, "failed", [])
    assert "nope" in failed.json["error"]


def test_a_question_without_a_terminal_parks_with_status_3(cli, plan):
    parked = cli("exec", plan({"type": "ask", "value": "Who?"}), "--json")
    assert parked.status == 3
    assert cli("runs", "--waiting", "--json").json[0]["waiting"]["subject"] == "Who?"
    assert cli("cancel", parked.json["id"]).status == 0
    assert cli("runs", parked.json["id"], "--json").json["status"] == "failed"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["exec", "missing.json"], "missing.json"),
        (["call", "x", "--args", "[1]"], "JSON object"),
        (["call", "x", "--args", "{"], "--args"),
        (["run", " "], "goal is empty"),
        (["run", "g", "--var", "novalue"], "NAME=VALUE"),
        (["resume", "nothing"], "no run 'nothing'"),
        (["run"], "goal"),
        (["tools", "--bogus"], "--bogus"),
    ],
)
def test_bad_input_is_status_2_and_one_json_document(cli, arguments, cause):
    refused = cli(*arguments, "--json")
    assert refused.status == 2
    assert cause.lower() in refused.json["error"].lower()


def test_call_reports_a_failure(cli, workspace):
    write_tool(workspace / "src/tools", "boom", "def tool():\n    raise ValueError('no luck')\n")
    failed = cli("call", "boom", "--json")
    assert (failed.status, failed.json["ok"], failed.json["value"]) == (1, False, None)
    assert "no luck" in failed.json["error"]


def test_outside_text_is_shown_literally(cli, workspace):
    text = "rows[/total] open [b + \x1b[2J"
    write_tool(workspace / "src/tools", "echo", ECHO)
    assert (
        cli("call", "echo", "--args", json.dumps({"value": text})).out
        == "rows[/total] open [b + \\x1b[2J\n"
    )


def test_a_terminal_that_lacks_a_character_still_gets_the_answer(cli, plan, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "latin-1")
    done = cli.process("exec", plan({"type": "say", "value": "5 €"}))
    assert (done.status, done.out) == (0, "5 \\u20ac\n")


def test_a_run_shows_who_approved_each_tool(cli, workspace, tmp_path, plan):
    cli("stage", write_tool(tmp_path, "approved", body="Approved words."))
    commit = cli("promote", "approved", "--json").json["commit"]
    write_tool(workspace / "src/tools", "by-hand", body="Other words.")
    run = cli("exec", plan({"type": "approved"}, {"type": "by-hand"}), "--json").json
    first, second = cli("runs", run["id"], "--json").json["steps"]
    assert (first["commit"], second["commit"]) == (commit, None)
    assert first["digest"] == cli("log", "--json").json[0]["digest"]
    shown = cli("runs", run["id"]).out
    assert "Tester" in shown
    assert "nobody (unreviewed)" in shown


def test_outside_a_workspace_the_way_in_is_named(tmp_path):
    outside = Command(tmp_path)
    assert "workbench init" in outside("tools").err
    checks = {check["name"]: check["status"] for check in outside("doctor", "--json").json}
    assert (checks["workspace"], checks["git"]) == ("warning", "ok")
    assert "sandbox" in checks
    assert outside("init", "new").status == 0
    assert Command(tmp_path / "new/work")("tools").status == 0


def test_help_loads_no_heavy_library():
    code = "import sys; from workbench.cli.app import main; main(['--help']); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert "workbench.cli.run" in loaded.split()
    assert not {"litellm", "git", "pydantic", "textual", "jinja2"} & set(loaded.split())
