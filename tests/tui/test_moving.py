"""Getting about: live updates, the filter, the mouse, help, the palette and the themes."""

import pytest

from tests.support import git, write_tool
from tests.tui.driver import reviewing
from workbench import Workbench
from workbench.tui.app import ReviewApp

pytestmark = pytest.mark.anyio


def fill(workspace, count):
    for number in range(count):
        write_tool(workspace / "src/tools-staging", f"tool-{number:03}")


async def test_an_empty_queue_says_what_to_do_and_fills_by_itself(wb, stage):
    async with reviewing(wb, (80, 24)) as ui:
        await ui.see("Nothing waits for review", "workbench stage DIR")
        await ui.press("p", "r", "t", "slash", "enter", "j", "right")
        stage("first", None), stage("second", None)
        await ui.see("Queue (2)", "─ first")
        await ui.press("j")
        await ui.see("─ second")


async def test_the_filter_narrows_500_proposals(wb, workspace):
    fill(workspace, 500)
    async with reviewing(wb) as ui:
        await ui.press("end")
        await ui.see("Queue 500", f"─ {wb.staged()[-1].name}")
        await ui.press("slash", *"ungated 321", "enter")
        await ui.see("1 of 500", "─ tool-321")
        await ui.press("slash", *"prq")
        await ui.see("Nothing matches")
        await ui.press("escape")
        await ui.see("Queue 500")
        assert len(ui.app.screen_stack) == 1


async def test_the_mouse_selects_turns_and_promotes(wb, stage):
    stage("first", None), stage("second", None, body="# A heading")
    async with reviewing(wb) as ui:
        await ui.click("second")
        await ui.see("─ second")
        await ui.click("Skill.md")
        await ui.until(lambda: ui.page.endswith("\nA heading"))
        await ui.click("Promote")
        await ui.see("Add tool second")
        await ui.click("y Promote")
        await ui.told("Promoted second")
        await ui.click("History")
        await ui.see("✓ promote")


async def test_the_page_scrolls_from_the_list_and_can_take_the_screen(wb, stage):
    stage(code=None, body="\n".join(f"row {n}" for n in range(25)))
    async with reviewing(wb, (80, 24)) as ui:
        assert "row 24" not in ui.screen
        await ui.press("space", "space", "space")
        await ui.see("row 24")
        await ui.press("enter")
        await ui.until(lambda: "ORIGIN" not in ui.screen)
        await ui.press("escape")
        await ui.see("ORIGIN")


async def test_help_lists_the_keys(wb):
    async with reviewing(wb) as ui:
        await ui.press("question_mark")
        await ui.see("Commit the proposal and make it live", "Filter the list")
        await ui.press("question_mark")
        await ui.see("Nothing waits")


async def test_the_palette_runs_an_action(wb, stage):
    stage(code=None)
    async with reviewing(wb) as ui:
        await ui.press("ctrl+p", *"promote")
        await ui.see("Commit the proposal")
        await ui.press("enter")
        await ui.see("Add tool double")


async def test_the_theme_is_remembered_unless_its_file_is_damaged(wb, workspace):
    async with reviewing(wb) as ui:
        await ui.press("T")
        await ui.settle()
    with Workbench(workspace, watch=False) as again:
        assert not ReviewApp(again).current_theme.dark
        (workspace / ".workbench/cache/review.json").write_text("[")
        assert ReviewApp(again).current_theme.dark


async def test_lists_that_cannot_be_read_say_so_until_they_can(wb, workspace):
    async with reviewing(wb) as ui:
        message = "Decide\n\nWorkbench-Format: 99\nWorkbench-Tool: later"
        git(workspace, "commit", "--allow-empty", "-m", message)
        await ui.see("Out of date: Commit")
        git(workspace, "reset", "HEAD^")
        await ui.until(lambda: "Out of date" not in ui.screen)


@pytest.mark.parametrize("options", [(), ("--json",)])
def test_without_a_terminal_it_names_the_commands_to_use(cli, options):
    outcome = cli("review", *options)
    assert outcome.status == 2
    assert "needs a terminal" in outcome.err
    assert "workbench staged" in outcome.err
