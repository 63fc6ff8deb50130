import pytest

from tests.ledger.acts import code_draft, draft, edit, head, release
from tests.support import write_tool

UGLY = "rows[/total] open [b + \x1b[2J"


def test_a_proposal_goes_from_stage_to_promote(wb, cli, workspace):
    assert cli("staged", "--json").json == []
    assert "workbench stage DIR" in cli("staged").out
    staged = cli("stage", draft(wb), "--json")
    assert (staged.status, staged.json["passed"], staged.json["stale"]) == (0, True, False)
    assert {"name", "status", "findings"} <= staged.json["gates"][0].keys()
    assert cli("staged", "--json").json == [staged.json] == [cli("staged", "style", "--json").json]
    assert "+Be brief." in cli("staged", "style", "--diff").out
    promoted = cli("promote", "style", "--digest", staged.json["digest"], "--json")
    assert (promoted.status, promoted.json) == (0, {"commit": head(workspace)})


def test_a_failing_proposal_is_staged_with_status_1_and_needs_a_waiver(wb, cli):
    staged = cli("stage", code_draft(wb, result=5))
    assert staged.status == 1
    assert "tools-staging/double/test_tool.py:5" in staged.out
    refused = cli("promote", "double", "--json")
    assert refused.status == 1
    assert "--waive" in refused.json["error"]
    assert [g["name"] for g in refused.json["gates"] if g["status"] == "failed"] == ["pytest"]
    assert cli("promote", "double", "--waive", "The test is wrong").status == 0


def test_the_advice_after_an_edit_works(wb, cli):
    edit(wb.stage(draft(wb)).folder)
    assert "ungated" in cli("staged").out
    refused = cli("promote", "style")
    assert (refused.status, "workbench gate style" in refused.err) == (1, True)
    assert cli("gate", "style").status == cli("promote", "style").status == 0


def test_a_rejected_proposal_is_listed_and_can_be_staged_again(wb, cli, workspace):
    digest = wb.stage(draft(wb)).digest
    assert cli("reject", "style", "--reason", "No", "--json").json == {"commit": head(workspace)}
    (kept,) = cli("staged", "--kept", "--json").json
    assert kept["folder"] in cli("staged", "style", "--kept").out
    assert cli("stage", kept["folder"], "--json").json["digest"] == digest


def test_adopt_commits_a_hand_written_tool_once(cli, workspace):
    write_tool(workspace / "src/tools", "style")
    assert cli("adopt", "style", "--json").json == {"commit": head(workspace)}
    assert "already approved" in cli("adopt", "style").out


def test_outside_text_is_shown_literally(wb, cli):
    release(wb)
    wb.stage(draft(wb, body=UGLY, description=UGLY))
    shown = [cli("staged").out, cli("staged", "style", "--diff").out]
    wb.promote("style", waive=UGLY)
    for text in (*shown, cli("log", "--diff").out):
        assert "rows[/total] open [b + \\x1b[2J" in text
        assert "\x1b" not in text


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["stage", "no/such/folder"], "not a folder"),
        (["stage", "."], "not a tool"),
        (["staged", "stile"], "Did you mean 'style'"),
        (["staged", "--diff"], "Name it"),
        (["promote", "../tools"], "No proposal"),
        (["promote", "style", "--digest", "ab"], "too short"),
        (["reject", "style", "--reason", " "], "needs a reason"),
        (["reject", "style"], "--reason"),
        (["adopt", "style"], "workbench promote style"),
        (["approve", "nothing"], "no tool"),
    ],
)
def test_bad_input_has_status_2_and_loses_nothing(wb, cli, workspace, monkeypatch, arguments, said):
    monkeypatch.chdir(workspace)
    proposal = wb.stage(draft(wb))
    outcome = cli(*arguments, "--json")
    assert outcome.status == 2
    assert said in outcome.json["error"]
    assert wb.staged() == [proposal]


@pytest.mark.parametrize(
    ("decision", "status", "said"),
    [(["promote"], 0, "Be brief."), (["reject", "--reason", "Too vague."], 1, "Too vague.")],
)
def test_a_decision_lets_a_parked_run_go_on(wb, cli, decision, status, said):
    wb.stage(draft(wb))
    parked = wb.execute([{"type": "style"}])
    assert parked.status == "waiting"
    wb.close()
    cli(*decision, "style")
    resumed = cli("resume", parked.id, "--json")
    assert (resumed.status, said in resumed.out) == (status, True)
