"""What the reviewer is shown, and that no text can hide or restyle itself."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import write_tool
from tests.tui import scene
from tests.tui.driver import reviewing, text_of
from workbench.proposals.proposal import Origin
from workbench.proposals.staging import FileChange
from workbench.tui.text.code import file_lines, render_markdown
from workbench.tui.text.lines import Line, fold
from workbench.tui.text.styles import ALARM, plain

pytestmark = pytest.mark.anyio

MARKUP = "rows[/total] open [b + [@click=app.quit]x[/] \x1b[2J\u202e"
SPELLED = r"rows[/total] open [b + [@click=app.quit]x[/] \x1b[2J\u202e"


async def test_the_three_answers_fit_on_the_smallest_screen(wb, tmp_path):
    scene.build(wb, tmp_path)
    async with reviewing(wb, (80, 24)) as ui:
        await ui.select("csv-total")
        await ui.see("csv-total failed on q3.csv", "files: read", "fixes 1 failure", "q Quit")
        await ui.press("left")
        await ui.until(lambda: re.search(r"ValueError.*│ 2150\.5", ui.screen))


async def test_only_widened_permissions_stand_out(wb, stage):
    stage(permissions={"env": ["OLD"]})
    wb.promote("double")
    stage(permissions={"env": ["OLD", "NEW"]})
    async with reviewing(wb) as ui:
        line = next(it.text for it in ui.app.pane.page.lines if "May touch" in it.gutter.plain)
    loud = [line.plain[span.start : span.end] for span in line.spans if span.style == ALARM]
    assert loud == [" ▲ env: NEW "]
    assert "env: OLD" in line.plain


async def test_a_finding_stands_under_its_line(wb, stage):
    stage(code="def tool(n: int) -> int:\n    m = missing\n    return n * m\n")
    async with reviewing(wb) as ui:
        assert re.search(r"2 +m = missing\n +✗ ruff .*missing", ui.page)
        await ui.press("right", "right", "right")
        await ui.see("NameError")


async def test_nothing_in_the_folder_is_hidden(wb, stage):
    body = "<!-- a comment -->\n[docs](https://example.com/elsewhere 'a title')\n\n[x]: unused"
    long_line = "a" + " " * 500 + "far-right"
    folder = stage(code=None, body=body, files={".hidden/deep.txt": long_line}).folder
    (folder / "blob.bin").write_bytes(b"\0\1\2words inside\xff\0\0\3")
    (folder / "wide.txt").write_bytes("wide words".encode("utf-16"))
    (folder / "notes.bak").write_text("left out")
    async with reviewing(wb, (100, 90)) as ui:
        await ui.see("deep.txt", "far-right", "blob.bin (binary)", "words inside", "wide words")
        await ui.see("1 left out", "notes.bak")
        await ui.press("right", "right")
        await ui.settle()
        await ui.see("a comment", "https://example.com/elsewhere", "a title", "[x]: unused")


async def test_a_folder_that_cannot_be_read_shows_its_links(wb, workspace, tmp_path):
    folder = write_tool(workspace / "src/tools-staging", "linked")
    (tmp_path / "outside").write_text("not to be read")
    (folder / "data").symlink_to(tmp_path / "outside")
    async with reviewing(wb) as ui:
        assert f"data → {tmp_path}/outside" in ui.page
        for key in ("p", "w", "t", "e", "right", "right", "right", "right"):
            await ui.press(key)
            await ui.settle()
            assert "not to be read" not in ui.page
        assert len(ui.app.screen_stack) == 1


async def test_outside_text_is_literal_everywhere(wb, workspace, stage):
    stage("odd", None, body=MARKUP, origin=Origin(reason=MARKUP), files={"a[b].txt": MARKUP})
    wb.execute([{"type": "ask", "value": MARKUP}], goal=MARKUP)
    write_tool(workspace / "src/tools", "[b]x[", body=MARKUP)
    async with reviewing(wb, (140, 60)) as ui:
        await ui.see(f"Why        {SPELLED}", "a[b].txt")
        await ui.press("e")
        await ui.see("Which file?", "a[b].txt")
        await ui.press("escape", "r")
        await ui.enter("see rows[/total]")
        await ui.told("Rejected")
        await ui.press("3")
        await ui.see("see rows[/total]")
        await ui.press("4")
        await ui.see(f"◆ waiting  {SPELLED}")
        await ui.press("c")
        await ui.see("The run asks", "rows[/total]")
        await ui.enter("open [b + [/]")
        await ui.see("is done: open [b + [/]")
        await ui.press("colon", *"[b]")
        await ui.see("[b]x[  in Tools")
        await ui.press("enter")
        await ui.see("─ [b]x[ ·")
        assert "\x1b" not in ui.screen


PIECES = ["#", "# ", "- ", "1. ", "> ", "*", "**", "_", "`", "```", "<!--", "-->", "[", "](", ")"]
PIECES += ["|", "\n", "\n\n", " ", "    ", "---\n", "<b ", ">", "&amp;", "\\", "word", "é", "7"]


@given(st.lists(st.sampled_from(PIECES), max_size=40).map("".join))
def test_rendering_a_skill_drops_no_word(text):
    assert re.findall(r"[^\W_]", text_of(render_markdown(text))) == re.findall(r"[^\W_]", text)


@given(st.text("ab 界é\n\t", max_size=200), st.integers(10, 60), st.booleans())
def test_folding_drops_no_character_and_overflows_no_row(text, width, code):
    rows = [row for row, _ in fold([Line(plain(text), code=code)], width)]
    assert "".join("".join(row.plain for row in rows).split()) == "".join(text.split())
    assert all(row.rstrip().cell_length <= width for row in rows)


def test_a_diff_says_how_much_it_leaves_out():
    old = "".join(f"line {n}\n" for n in range(1, 31))
    change = FileChange("a.txt", old.encode(), old.replace("line 15\n", "other\n").encode())
    brief, whole = (text_of(file_lines(change, whole=it)) for it in (False, True))
    assert "- line 15\n15 + other" in brief
    assert re.findall(r"⋯ (\d+) unchanged", brief) == ["11", "12"]
    assert "line 1\n" in whole
    assert "line 1\n" not in brief


def test_a_long_file_is_cut_short_only_in_the_overview_and_says_so():
    change = FileChange("a.txt", None, b"\n" * 1500 + b"at the end\n")
    assert "501 more lines: read them under Files" in text_of(file_lines(change, whole=False))
    assert "at the end" in text_of(file_lines(change, whole=True))


def test_a_change_that_does_not_print_is_still_told():
    assert "changed" in text_of(file_lines(FileChange("a.txt", b"a\n", b"a"), whole=False))
