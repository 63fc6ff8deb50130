import threading

import pytest

from tests.drafting.replies import EMPTY_TEST, MEAN, MEAN_FIXED, MEAN_TESTS, blame, reply
from tests.support import git, write_tool
from workbench import ToolError

ASKED = {"error_summary": "The average crashed.", "context": "In the monthly report."}
FIX = reply(MEAN_FIXED, test_regression_1=EMPTY_TEST)
GUIDANCE = "---\nname: {}\ndescription: On empty lists.\n---\nCheck that a list has items.\n"


@pytest.fixture
def proposed(wb, tmp_path):
    return wb.stage(write_tool(tmp_path, "mean", MEAN, tests=MEAN_TESTS))


@pytest.fixture
def failing(wb, proposed):
    wb.promote("mean")
    assert wb.call("mean", {"numbers": [2, 4]}) == 3
    with pytest.raises(ToolError):
        wb.call("mean", {"numbers": []})


def test_a_crash_becomes_a_staged_fix_with_a_test(wb, model, workspace, failing):
    model.script(blame("mean", "code"), FIX)
    told = wb.call("self_improve", ASKED)

    for shown in ("ZeroDivisionError", '{"numbers": []}', "monthly report", "len(numbers)"):
        assert shown in model.prompt()
    assert "src/tools-staging/mean/test_regression_1.py, src/tools-staging/mean/tool.py" in told
    assert "fixes 1 failure" in told
    assert wb.staged()[0].origin.kind == "self_improve"
    assert git(workspace, "status", "--porcelain") == ""


def test_the_new_test_must_fail_on_the_old_version(wb, model, failing):
    idle = EMPTY_TEST.replace("[]", "[0]")
    unloadable = idle.replace("import tool", "import NEW, tool")
    model.script(
        blame("mean", "code"),
        reply(MEAN_FIXED),
        reply(test_regression_1=idle),
        reply(MEAN_FIXED + "\nNEW = 1\n", test_regression_1=unloadable),
        reply(test_regression_1=idle + "    assert tool([1]) == 1\n"),
    )
    with pytest.raises(ToolError, match="fails on the old version"):
        wb.call("self_improve", ASKED)
    assert "no test for the failure" in model.prompt(2)
    assert wb.staged() == []


def test_old_tests_are_not_overwritten(wb, model, failing):
    model.script(blame("mean", "code"), reply(MEAN_FIXED, EMPTY_TEST))
    wb.call("self_improve", ASKED)
    folder = wb.staged()[0].folder
    assert (folder / "test_tool.py").read_text() == MEAN_TESTS
    assert (folder / "test_regression_1.py").read_text() == EMPTY_TEST


def test_a_fix_that_breaks_what_worked_is_staged_as_failing(wb, model, failing):
    model.script("I cannot say.")
    model.respond = lambda _: reply(MEAN.replace("sum(numbers) / len(numbers)", "0"), EMPTY_TEST)
    with pytest.raises(ToolError, match="fails its gates"):
        wb.call("self_improve", ASKED)
    assert wb.staged()[0].state == "failed"


def test_a_misused_tool_gets_a_better_skill_md_and_no_new_code(wb, model, proposed):
    wb.promote("mean")
    assert wb.execute([{"type": "mean", "values": [1]}], goal="Average it").status == "failed"
    skill = "---\nname: mean\ndescription: The mean of `numbers`.\n---\nPass numbers.\n"
    model.script(blame("mean", "skill"), reply(MEAN_FIXED, skill=skill))

    told = wb.call("self_improve", {"error_summary": "Wrong arguments."})

    assert "values" in model.prompt(0)
    assert "Average it" in model.prompt(1)
    assert "Files: src/tools-staging/mean/Skill.md\n" in told


@pytest.mark.parametrize(
    ("named", "gets"), [("lists", "lists"), ("mean", "mean-2"), ("../x", "guidance")]
)
def test_a_built_in_at_fault_gives_a_pinned_instruction_that_waits(wb, model, failing, named, gets):
    model.script(blame("request_tools", "code"), reply(skill=GUIDANCE.format(named)))
    wb.call("self_improve", ASKED)

    [proposal] = wb.staged()
    assert (proposal.name, proposal.spec.pinned, proposal.passed) == (gets, True, True)
    assert gets not in [tool.name for tool in wb.tools()]


def test_a_broken_tool_can_be_mended(cli, model, workspace):
    write_tool(workspace / "src/tools", "mean", MEAN.replace(":\n", "\n"), tests=MEAN_TESTS)
    model.script(blame("mean", "code"), FIX)
    assert cli("improve", "--json").json["passed"]
    assert "SyntaxError" in model.prompt()


def test_a_further_improvement_supersedes_the_first(cli, wb, model, failing):
    model.script(blame("mean", "code"), FIX, blame("mean", "code"), FIX.replace("0.0", "0"))
    first, second = cli("improve", "--json").json, cli("improve", "mean", "--json").json

    assert (second["remedy"], second["files"]) == ("code", ["test_regression_1.py", "tool.py"])
    assert [each.digest for each in wb.staged()] == [second["digest"]]
    assert first["digest"] != second["digest"]
    assert [each["why"] for each in cli("staged", "--kept", "--json").json] == ["superseded"]

    wb.promote("mean")
    assert "No recent failure" in cli("improve").err


def test_an_edit_made_while_the_model_writes_is_not_undone(wb, model, workspace, failing):
    def edit(_):
        (workspace / "src/tools/mean/tool.py").write_text(MEAN + "# mine\n")
        return FIX

    model.script(blame("mean", "code"), edit)
    with pytest.raises(ToolError, match="changed meanwhile"):
        wb.call("self_improve", ASKED)
    assert wb.staged() == []


@pytest.mark.parametrize(
    ("arguments", "told"),
    [
        (["improve"], "No recent failure"),
        (["improve", "create-tool", "--note", "Slow."], "cannot be changed"),
        (["improve", "mean"], "workbench revise mean"),
        (["improve", "nothing"], "no tool 'nothing'"),
        (["revise", "mean", "--note", " "], "note is empty"),
        (["revise", "maen", "--note", "Fix."], "mean"),
    ],
)
def test_bad_requests_are_refused_before_any_model_is_asked(cli, model, proposed, arguments, told):
    outcome = cli(*arguments)
    assert (outcome.status, model.requests) == (2, [])
    assert told in outcome.err


def test_a_revision_carries_the_note_and_supersedes_the_proposal(cli, wb, model, proposed):
    model.script(FIX)
    outcome = cli("revise", "mean", "--note", "Give 0 for [/empty] lists.")

    assert outcome.status == 0
    assert "Give 0 for [/empty] lists." in model.prompt()
    assert "if numbers else 0.0" in outcome.out
    assert wb.staged()[0].origin.kind == "revise"
    assert [each["why"] for each in cli("staged", "--kept", "--json").json] == ["superseded"]


def test_a_revision_that_changes_nothing_leaves_the_proposal(cli, wb, model, proposed):
    model.respond = lambda _: reply(MEAN)
    outcome = cli("revise", "mean", "--note", "Better.")
    assert (outcome.status, wb.staged()[0].origin.kind) == (1, "hand")


def test_a_proposal_rejected_during_its_revision_stays_rejected(wb, model, proposed):
    model.script(lambda _: wb.reject("mean", "No.") and FIX)
    with pytest.raises(ToolError, match="decided meanwhile"):
        wb.revise("mean", "Handle empty lists.")
    assert wb.staged() == []


def test_a_revision_reports_progress_and_can_be_stopped(wb, model, proposed):
    stop = threading.Event()
    with pytest.raises(ToolError, match="Nothing was staged"):
        wb.revise("mean", "Handle empty lists.", progress=lambda _: stop.set(), stop=stop)
    assert wb.staged()[0].digest == proposed.digest


def test_faulty_guidance_is_reworded_and_stays_pinned(wb, model, workspace):
    folder = write_tool(workspace / "src/tools", "units", body="Answer in miles.", pinned=True)
    (folder / "Skill.md").rename(folder / "SKILL.md")
    model.script(blame("units", "code"), reply(skill="Answer in kilometres."))
    told = wb.call("self_improve", {"error_summary": "Distances come out wrong."})

    spec = wb.staged()[0].spec
    assert "Answer in miles." in model.prompt(0)
    assert "Files: src/tools-staging/units/SKILL.md\n" in told
    assert (spec.pinned, spec.description) == (True, "The units tool.")
    assert spec.body.strip() == "Answer in kilometres."


def test_a_note_may_overrule_an_example_but_a_repair_may_not(cli, wb, model, tmp_path):
    files = {"test_examples.py": MEAN_TESTS.replace("== 2", "== 9")}
    wb.stage(write_tool(tmp_path, "mean", MEAN, files=files))
    model.script(
        reply(test_examples=MEAN_TESTS + "    assert tool([]) == 0\n"),
        reply(test_examples=MEAN_TESTS),
        reply(MEAN_FIXED),
    )
    assert cli("revise", "mean", "--note", "It is 2, and 0 for no numbers.").status == 0
    assert len(model.requests) == 3
