import os
import re
import shutil
from dataclasses import replace

import pytest

from tests.support import git, wait_until, write_tool
from workbench.catalog.registry import Catalog
from workbench.catalog.snapshots import FileStamps, Snapshots, digest_of
from workbench.catalog.spec import Builtin
from workbench.errors import ToolError
from workbench.workspace.paths import BUILTIN_TOOLS, Workspace

CODE = "import helper\n\n\ndef tool() -> int:\n    return helper.A\n"
REQUEST = Builtin("request_tools", "always", aliases=("more-tools",))


def states(catalog):
    return [(tool.name, tool.source, tool.state) for tool in catalog.tools()]


def settle(folder):
    """Waits until the files are old enough for their times to be trusted."""

    def settled():
        stamps = FileStamps()
        for path in (folder, *folder.rglob("*")):
            stamps.take(str(path))
        return stamps.settled

    wait_until(settled)


def test_every_call_runs_the_newest_helper_of_its_own_tool(wb, tools):
    write_tool(tools, "other", CODE, files={"helper.py": "A = 100"})
    folder = write_tool(tools, "tally", CODE)
    for number in range(3):
        (folder / "helper.py").write_text(f"A = {number}")
        assert (wb.call("tally"), wb.call("other")) == (number, 100)


def test_an_edit_within_one_tick_of_a_coarse_clock_is_seen(open_catalog, tools, monkeypatch):
    real, second = os.lstat, (tools.stat().st_ctime_ns // 10**9 + 600) * 10**9

    def coarse(path, **options):
        return os.stat_result(real(path, **options), {"st_ctime_ns": second, "st_mtime_ns": second})

    monkeypatch.setattr(os, "lstat", coarse)
    catalog = open_catalog()
    for description in ("One.", "Two."):
        write_tool(tools, "tally", description=description)
        assert open_catalog().tools()[0].description == description
        assert catalog.get("tally").description == description


def test_an_edit_that_restores_the_time_is_seen_by_a_later_process(open_catalog, tools):
    skill = write_tool(tools, "tally", description="One.") / "Skill.md"
    settle(tools)
    open_catalog().tools()
    times = skill.stat().st_atime_ns, skill.stat().st_mtime_ns
    skill.write_text(skill.read_text().replace("One.", "Two."))
    os.utime(skill, ns=times)
    assert open_catalog().tools()[0].description == "Two."


def test_a_later_process_lists_from_the_cache_and_survives_its_damage(
    open_catalog, tools, workspace, monkeypatch
):
    write_tool(tools, "tally", CODE, permissions={"env": ["A"]}, dependencies=["rich"])
    write_tool(tools, "bad", timeout="soon")
    settle(tools)
    first = open_catalog().tools()
    with monkeypatch.context() as patch:
        patch.delattr("workbench.catalog.cache.read_folder")
        assert open_catalog().tools() == first
    cache = workspace / ".workbench" / "cache" / "catalog"
    cache.write_bytes(cache.read_bytes().replace(b"The tally", b"The wrong"))
    assert open_catalog().tools() == first


def test_a_broken_tool_is_listed_with_its_reason_and_harms_no_other(catalog, tools):
    write_tool(tools, "good")
    write_tool(tools, "bad", "def tool(:", description="Still described.")
    (tools / "emptied" / "__pycache__").mkdir(parents=True)
    (tools / "README.md").write_text("Not a tool.")
    bad, good = catalog.tools()
    assert (good.state, bad.state, bad.description) == ("live", "broken", "Still described.")
    assert bad.problem.startswith("src/tools/bad/tool.py:1: SyntaxError")


def test_names_match_in_any_spelling_and_never_as_paths(catalog, tools, workspace):
    write_tool(tools, "House_Style")
    write_tool(workspace / "src" / "tools-staging", "draft")
    assert catalog.get("house-style").name == "House_Style"
    for name in ("../tools-staging/draft", "", ".", "a\0", "x" * 5000, "\ud800"):
        assert catalog.get(name) is None


def test_of_two_folders_with_one_name_only_the_plain_spelling_runs(catalog, tools):
    write_tool(tools, "house_style")
    assert catalog.get("house-style").state == "live"
    write_tool(tools, "House-Style")
    assert "House-Style and house_style" in catalog.get("house_style").problem
    shutil.rmtree(tools / "House-Style")
    write_tool(tools, "house-style")
    assert [state for _, _, state in states(catalog)] == ["live", "broken"]
    assert catalog.get("house_style").folder.name == "house-style"


@pytest.mark.parametrize("target", ["../../elsewhere/tally", "gone", "tally"])
def test_every_command_refuses_a_linked_tool_folder(cli, tools, workspace, target):
    write_tool(workspace / "elsewhere", "tally")
    (tools / "tally").symlink_to(target)
    [listed] = [tool for tool in cli("tools", "--json").json if tool["name"] == "tally"]
    assert "folder is a link" in listed["problem"]
    assert "folder is a link" in cli("call", "tally", "--json").json["error"]


def test_a_workspace_tool_cannot_take_a_reserved_name(open_catalog, tools):
    write_tool(tools, "Request-Tools", trusted=True)
    write_tool(tools, "say")
    catalog = open_catalog([REQUEST])
    assert states(catalog) == [
        ("request_tools", "builtin", "live"),
        ("Request-Tools", "workspace", "broken"),
        ("say", "workspace", "broken"),
    ]
    assert catalog.get("more_tools").folder == BUILTIN_TOOLS / "request_tools"
    disabled = open_catalog([replace(REQUEST, enabled=False)])
    assert "name of a built-in" in disabled.get("request_tools").problem


def test_in_a_clone_the_built_ins_are_not_counted_again(open_catalog, tools, workspace):
    shutil.copytree(BUILTIN_TOOLS / "request_tools", tools / "request_tools")
    (workspace / "pyproject.toml").write_text('[project]\nname = "tool-workbench"\n')
    (workspace / "workbench").mkdir()
    assert states(open_catalog([REQUEST])) == [("request_tools", "builtin", "live")]
    assert open_catalog([replace(REQUEST, enabled=False)]).get("request_tools") is None


def test_a_built_in_is_adjusted_at_each_listing(open_catalog):
    words = iter(["One.", "Two."])
    adjusted = replace(REQUEST, adjust=lambda spec: replace(spec, description=next(words)))
    catalog = open_catalog([adjusted])
    assert [catalog.tools()[0].description for _ in range(2)] == ["One.", "Two."]


def test_only_the_approved_digest_is_reviewed_or_runs_under_strict(
    wb, open_catalog, tools, tmp_path
):
    lax, strict, heard = open_catalog(), open_catalog(strict=True), []
    strict.watch()
    strict.subscribe(heard.append)
    wb.stage(write_tool(tmp_path, "style", description="How we write reports and letters."))
    wb.promote("style")
    wait_until(lambda: heard)
    assert (strict.get("style").state, strict.get("style").reviewed) == ("live", True)
    assert heard == ["style"]
    write_tool(tools, "style")
    assert (lax.get("style").state, lax.get("style").reviewed) == ("live", False)
    assert strict.get("style").state == "held"
    assert "workbench adopt style" in strict.get("style").problem
    git(tools, "checkout", "style")
    assert strict.get("style").state == "live"


def test_a_promotion_that_begins_during_a_reading_serves_the_old_version(workspace, tools):
    snapshots = Snapshots(workspace / ".workbench" / "snapshots")
    old = snapshots.take(write_tool(tools, "tally", description="Old."))
    write_tool(tools, "tally", description="New.")
    write_tool(tools, "fresh")

    class Promoting:
        """Says that nothing is changing only the first time that it is asked."""

        approvals = dict

        def __init__(self):
            self.answers = [{}]

        def pending_changes(self):
            return self.answers.pop() if self.answers else {"tally": old, "fresh": None}

    def catalog():
        return Catalog(Workspace.at(workspace), snapshots, Promoting(), [])

    assert catalog().get("tally").description == "Old."
    assert [tool.digest for tool in catalog().tools()] == [old]
    shutil.rmtree(tools / "tally")
    assert catalog().get("tally").description == "Old."


def test_a_snapshot_is_of_the_digest_that_was_handed_out(catalog, tools, workspace):
    write_tool(tools, "tally", description="One.")
    [listed] = catalog.tools()
    write_tool(tools, "tally", description="Two.")
    got = catalog.get("tally")
    write_tool(tools, "tally", description="Three.")
    assert digest_of(catalog.snapshot(got)) == got.digest
    with pytest.raises(ToolError, match="changed"):
        catalog.snapshot(listed)
    catalog.get("tally")
    shutil.rmtree(workspace / ".workbench" / "snapshots")
    assert digest_of(catalog.snapshot(catalog.get("tally"))) == digest_of(tools / "tally")


def test_other_agents_skills_are_listed_with_their_true_name_and_description(
    catalog, tools, shared
):
    expected = {}
    for file in (shared / "data" / "skills").glob("*/*/*.md"):
        shutil.copytree(file.parent, tools / file.parent.name)
        lines = dict(re.findall(r"(?m)^(name|description): (.*)", file.read_text())[:2])
        expected[lines["name"]] = re.sub(r'^"(.*)"$', r"\1", lines["description"])
    listed = catalog.tools()
    assert {tool.name: tool.description for tool in listed} == expected
    for tool in listed:
        assert tool.state == "live" or re.search(r"needs a|cannot run a tool of", tool.problem)
