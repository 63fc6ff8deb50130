"""Stored plans: drafted, approved, followed, and stopped or replanned."""

import pytest

from tests.support import write_tool
from workbench import ToolError, Workbench
from workbench.workspace.database import DatabaseError

HALVE = """
    def tool(n: int) -> int:
        if n % 2:
            raise ValueError(f"{n} is odd")
        return n // 2
"""
SOUND = [{"type": "halve", "n": 12, "out": "$a"}, {"type": "halve", "n": "$a"}]
UNSOUND = [*SOUND[:1], {"type": "halve", "n": 7}, {"type": "say", "value": "never"}]


@pytest.fixture(autouse=True)
def halve(workspace):
    write_tool(workspace / "src/tools", "halve", HALVE)


def statuses(plan):
    return plan["status"], [step["status"] for step in plan["steps"]]


@pytest.mark.parametrize("database", ["sqlite", "postgres"])
def test_a_plan_survives_a_restart_and_runs_once(request, monkeypatch, workspace, model, database):
    if database == "postgres":
        monkeypatch.setenv("WORKBENCH_DATABASE_URL", request.getfixturevalue("postgres_url"))
    model.script([{"type": "nope"}], SOUND)
    with Workbench(workspace) as wb:
        plan = wb.call("plan_create", {"goal": "Quarter twelve"})
        assert "no tool 'nope'" in model.prompt(1)
        assert wb.parts.calls.recent("halve") == []
    with Workbench(workspace) as wb:
        assert statuses(wb.call("plan_status")) == ("approved", ["pending", "pending"])
        assert wb.call("plan_execute", {"plan_id": plan["id"]})["answer"] == 3
        assert statuses(wb.call("plan_status")) == ("completed", ["completed", "completed"])
        with pytest.raises(ToolError, match="runs only once"):
            wb.call("plan_execute")
    with Workbench(workspace, user="other") as wb, pytest.raises(ToolError, match="no plan"):
        wb.call("plan_status", {"plan_id": plan["id"]})


def test_a_failed_step_stops_the_plan(wb, model):
    model.script(UNSOUND)
    wb.call("plan_create", {"goal": "Halve things"})
    with pytest.raises(ToolError, match="7 is odd"):
        wb.call("plan_execute")
    assert statuses(wb.call("plan_status")) == ("failed", ["completed", "failed", "skipped"])
    assert wb.call("plan_status")["answer"] is None


def test_a_plan_outlives_a_database_that_drops_out(wb, cli, model, monkeypatch):
    def add(*_):
        raise DatabaseError("The connection was lost.")

    model.script(SOUND)
    wb.call("plan_create", {"goal": "Quarter twelve"})
    with monkeypatch.context() as outage, pytest.raises(DatabaseError):
        outage.setattr(wb.parts.calls, "add", add)
        wb.execute([{"type": "plan_execute"}])
    assert wb.call("plan_status")["status"] == "executing"
    assert cli("resume", wb.runs()[0].id, "--json").json["answer"]["answer"] == 3


def test_a_person_approves_the_plan_and_its_replacement(wb, cli, workspace, model):
    settings = "capabilities: {planning: {approval: manual, on_failure: replan}}"
    (workspace / "workbench.yaml").write_text(settings)
    model.script(UNSOUND, SOUND[1:])
    run = wb.execute([{"type": "plan_create", "goal": "Halve things"}, {"type": "plan_execute"}])
    assert (run.status, wb.parts.calls.recent("halve")) == ("waiting", [])
    assert '"n": 7' in run.waiting.subject

    assert cli("resume", run.id, "--approve").status == 3
    assert "7 is odd" in model.prompt()
    assert cli("resume", run.id, "--approve", "--json").json["answer"]["answer"] == 3
    assert [call.args["n"] for call in wb.parts.calls.recent("halve")] == [6, 7, 12]
    assert len(model.requests) == 2


def test_replanning_is_bounded(wb, workspace, model):
    settings = "capabilities: {planning: {on_failure: replan, max_replans: 1}}"
    (workspace / "workbench.yaml").write_text(settings)
    model.respond = UNSOUND
    wb.call("plan_create", {"goal": "Halve things"})
    with pytest.raises(ToolError, match="7 is odd"):
        wb.call("plan_execute")
    assert len(model.requests) == 2
