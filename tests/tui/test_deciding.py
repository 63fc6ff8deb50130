"""Every action of the Queue, pressed as a person would, against a real repository."""

import shlex
import sys

import pytest

from tests.support import git
from tests.tui.driver import reviewing, text_of
from workbench.proposals.proposal import Origin
from workbench.tui.widgets import Page

pytestmark = pytest.mark.anyio

WRONG = "def tool(n: int) -> int:\n    return n * 3\n"
CALL = [{"type": "double", "n": 21}]
INSTRUCTION = {
    "type": "create-tool",
    "tool_type": "instruction",
    "name": "house-style",
    "description": "How we word things.",
    "requirements": "Be brief.",
}


async def test_p_then_y_commits_the_message_that_the_dialog_showed(wb, workspace, stage):
    proposal = stage()
    async with reviewing(wb) as ui:
        await ui.press("p")
        await ui.see("Add tool double", f"Workbench-Digest: {proposal.digest}")
        shown = text_of(ui.app.screen.query_one(Page).lines)
        assert wb.log() == []
        await ui.press("y")
        await ui.see("Nothing waits for review")
    assert git(workspace, "log", "-1", "--format=%B") == shown
    assert wb.log()[0].digest == proposal.digest


async def test_keys_typed_ahead_act_on_the_proposal_that_they_moved_to(wb, stage):
    stage("first", None), stage("second", None, description="Something else entirely.")
    async with reviewing(wb) as ui:
        ui.type_ahead("j", "p", "y", "y")
        await ui.told("Promoted second")
        await ui.settle()
    assert [entry.tool for entry in wb.log()] == ["second"]


async def test_text_typed_ahead_reaches_the_dialog_and_is_not_taken_for_commands(wb, stage):
    stage(code=None)
    async with reviewing(wb) as ui:
        ui.type_ahead("r", *"pyq")
        await ui.see("Reject double", "pyq")
    assert wb.log() == []


@pytest.mark.parametrize("key", ["n", "escape"])
async def test_the_dialog_can_be_declined(wb, stage, key):
    stage(code=None)
    async with reviewing(wb) as ui:
        await ui.press("p")
        await ui.see("Add tool double")
        await ui.press(key, "y")
        await ui.settle()
        assert "Add tool" not in ui.screen
    assert wb.log() == []


async def test_a_proposal_replaced_under_the_dialog_is_not_promoted(wb, stage):
    stage(code=None)
    async with reviewing(wb) as ui:
        await ui.press("p")
        await ui.see("Add tool double")
        stage(code=None, body="Other words.")
        await ui.told("has changed. Read it again")
        await ui.press("y")
        await ui.told("it changed after you looked")
    assert wb.log() == []


async def test_a_queue_that_changes_under_the_dialog_does_not_change_its_subject(wb, stage):
    stage("first", None), stage("second", None), stage("third", None)
    async with reviewing(wb) as ui:
        await ui.press("j", "p")
        await ui.see("Add tool second")
        wb.reject("first", "Not needed")
        await ui.settle()
        await ui.press("y")
        await ui.told("Promoted second")
    assert [each.name for each in wb.staged()] == ["third"]


async def test_a_commit_that_a_hook_refuses_is_told_and_loses_nothing(wb, workspace, stage):
    stage(code=None)
    hook = workspace / ".git/hooks/pre-commit"
    hook.parent.mkdir(exist_ok=True)
    hook.write_text("#!/bin/sh\necho 'not on [/friday]' >&2\nexit 1\n")
    hook.chmod(0o755)
    async with reviewing(wb) as ui:
        await ui.press("p", "y")
        await ui.see("not on [/friday]")
    assert [each.name for each in wb.staged()] == ["double"]


async def test_promotion_resumes_the_run_that_waits(wb, stage):
    stage()
    run = wb.execute(CALL, goal="Double it")
    async with reviewing(wb) as ui:
        assert "◆ 1" in ui.screen
        assert run.id in ui.page
        await ui.press("p", "y")
        await ui.told("is done: 42")
    assert wb.get_run(run.id).answer == 42


async def test_a_rejection_needs_a_reason_which_the_run_is_told(wb, stage):
    stage()
    run = wb.execute(CALL)
    async with reviewing(wb) as ui:
        await ui.press("r", "enter")
        await ui.see("This cannot be empty")
        await ui.press(*"quite wrong", "enter")
        await ui.told("failed")
    assert (wb.log()[0].action, wb.log()[0].reason) == ("reject", "quite wrong")
    assert "quite wrong" in wb.get_run(run.id).error


async def test_a_failed_gate_blocks_p_until_it_is_waived(wb, stage):
    stage(code=WRONG)
    async with reviewing(wb) as ui:
        await ui.press("p", "y")
        await ui.told("w to waive")
        assert wb.log() == []
        await ui.press("w")
        await ui.enter("The test is out of date")
        await ui.see("Workbench-Waiver: The test is out of date")
        await ui.press("y")
        await ui.told("Promoted double")
    assert wb.log()[0].waiver == "The test is out of date"


async def test_packages_that_a_model_named_wait_for_approval(wb, stage, monkeypatch, tmp_path):
    monkeypatch.setenv("UV_OFFLINE", "1")
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "uv"))
    stage(origin=Origin("create-tool"), dependencies=["tomli"])
    async with reviewing(wb) as ui:
        await ui.see("waiting", "a Approve")
        await ui.press("a")
        await ui.see("• tomli")
        assert wb.parts.agreements.pending_packages(["tomli"]) == ["tomli"]
        await ui.press("y")
        await ui.settle()
        assert "a Approve" not in ui.screen
    assert wb.parts.agreements.pending_packages(["tomli"]) == []
    assert wb.log() == []


async def test_a_stale_proposal_is_marked_and_gated_again(wb, workspace, stage):
    stage(code=None)
    wb.promote("double")
    stage(code=None, body="Newer words.")
    async with reviewing(wb) as ui:
        with (workspace / "src/tools/double/Skill.md").open("a") as file:
            file.write("By hand.\n")
        await ui.see("↺ stale", "g Gate")
        await ui.press("g")
        await ui.see("p Promote")
    assert not wb.staged()[0].stale


async def test_an_edit_is_gated_again(wb, stage, monkeypatch):
    stage(code=WRONG)
    mend = f"import sys; open(sys.argv[1], 'w').write({WRONG.replace('3', '2')!r})"
    monkeypatch.setenv("EDITOR", shlex.join([sys.executable, "-c", mend]))
    async with reviewing(wb) as ui:
        await ui.press("e")
        await ui.see("Which file?")
        await ui.press("enter")
        await ui.see("✓ passed", "edited in staging")
        assert "return n * 2" in ui.page
        assert "Read it again" not in ui.notices


async def test_an_editor_that_does_not_start_is_told(wb, stage, monkeypatch, tmp_path):
    stage(code=None)
    monkeypatch.setenv("EDITOR", str(tmp_path / "no-editor"))
    async with reviewing(wb) as ui:
        await ui.press("e", "enter")
        await ui.told("Check $EDITOR")


async def test_a_note_goes_to_the_model_and_its_revision_comes_back(wb, stage, model):
    stage(code=WRONG)
    model.script("tool.py\n```python\ndef tool(n: int) -> int:\n    return n + n\n```")
    async with reviewing(wb) as ui:
        await ui.press("b")
        await ui.enter("It should double, not treble")
        await ui.see("✓ passed", "revise")
        await ui.until(lambda: "return n + n" in ui.page)
    assert "It should double, not treble" in model.prompt(0)


async def test_a_call_is_tried_and_kept_as_a_test(wb, stage):
    before = stage()
    async with reviewing(wb) as ui:
        await ui.press("t")
        await ui.see('{"n": 0}')
        await ui.enter("[1")
        await ui.see("The arguments")
        await ui.enter('{"n": 1234}')
        await ui.see("Returned", "2468")
        await ui.press("ctrl+s")
        await ui.see("2 passed")
        assert "expected = 2468" in ui.page
    assert wb.staged()[0].digest != before.digest


async def test_what_policy_promoted_stays_until_it_is_accepted(wb):
    wb.execute([INSTRUCTION], goal="Keep it short")
    async with reviewing(wb) as ui:
        await ui.see("● unreviewed", "Keep it short", "Be brief.")
        await ui.press("p")
        await ui.see("Adopt tool house-style")
        await ui.press("y")
        await ui.see("Nothing waits for review")
    assert wb.parts.catalog.get("house-style").reviewed


async def test_what_policy_promoted_can_be_rolled_back(wb):
    wb.execute([INSTRUCTION])
    async with reviewing(wb) as ui:
        await ui.press("u")
        await ui.see("leaves the catalog")
        await ui.press("y")
        await ui.see("Nothing waits for review")
    assert wb.parts.catalog.get("house-style") is None
