import shutil
import subprocess
import sys

import pytest

from tests.ledger.acts import draft, edit, head, release, statuses
from tests.support import git, write_tool
from workbench import Workbench
from workbench.errors import InputError


def live(wb, name="style"):
    tool = wb.parts.catalog.get(name)
    return tool and (tool.digest, tool.reviewed)


def test_rolling_back_walks_back_through_the_versions(wb, workspace):
    first, second, third = (release(wb, body=body) for body in ("One.", "Two.", "Three."))
    wb.rollback("STYLE")
    assert live(wb) == (second.digest, True)
    wb.rollback("style")
    assert live(wb) == (first.digest, True)
    with pytest.raises(InputError, match="no earlier version"):
        wb.rollback("style")
    wb.rollback("style", to=third.commit[:8])
    assert live(wb) == (third.digest, True)
    wb.rollback("style", to=second.digest[:8])
    assert live(wb) == (second.digest, True)
    assert statuses(wb) == {"style": "approved"}
    assert git(workspace, "status", "--porcelain") == ""


def test_a_clone_rolls_back_from_git_alone(wb, workspace, tmp_path):
    first = release(wb, body="One.")
    release(wb, body="Two.")
    git(tmp_path, "clone", workspace, "clone")
    with Workbench(tmp_path / "clone") as clone:
        clone.rollback("style")
        assert live(clone) == (first.digest, True)


def test_rolling_back_a_hand_edit_restores_the_approval_and_keeps_the_edit(wb, workspace):
    entry = release(wb)
    edit(workspace / "src/tools/style", "Mine.")
    wb.rollback("style")
    assert live(wb) == (entry.digest, True)
    assert "Mine." in (wb.parts.ledger.kept_versions()[0].folder / "Skill.md").read_text()


def test_rolling_back_to_a_version_that_was_never_approved_does_not_approve_it(wb, workspace):
    write_tool(workspace / "src/tools", "style", body="By hand.")
    by_hand = live(wb)
    release(wb)
    wb.rollback("style")
    assert live(wb) == by_hand
    assert statuses(wb) == {"style": "unapproved"}


def test_a_retired_tool_comes_back(wb):
    entry = release(wb)
    wb.retire("style")
    assert (live(wb), statuses(wb)) == (None, {})
    with pytest.raises(InputError, match="not live"):
        wb.retire("style")
    wb.rollback("style")
    assert live(wb) == (entry.digest, True)
    assert [each.action for each in wb.log()] == ["rollback", "retire", "promote"]


@pytest.mark.parametrize(
    ("name", "to", "said"),
    [
        ("stile", None, "Did you mean 'style'"),
        ("../..", None, "no tool"),
        ("style", "--output=x", "neither a commit"),
        ("style", "HEAD~", "no usable version"),
        ("style", "HEAD", "already"),
    ],
)
def test_a_bad_rollback_changes_nothing(wb, workspace, name, to, said):
    entry = release(wb)
    with pytest.raises(InputError, match=said):
        wb.rollback(name, to=to)
    assert head(workspace) == entry.commit


def test_the_log_is_filtered(wb):
    release(wb, "one")
    wb.stage(draft(wb, "two"))
    wb.reject("two", "No.")

    def tools(*args, **filters):
        return [entry.tool for entry in wb.parts.ledger.log(*args, **filters)]

    assert tools() == tools(reviewer="tester", since="1h", origin="hand") == ["two", "one"]
    assert tools(action="reject") == tools(limit=1) == tools("TWO") == ["two"]
    assert tools(until="2001-01-01") == tools(waived=True) == tools(model="x") == []
    with pytest.raises(InputError, match="not a time"):
        tools(since="last week")


def test_approvals_follow_checkouts_and_merges(wb, workspace):
    git(workspace, "switch", "-c", "side")
    release(wb, "one")
    git(workspace, "switch", "main")
    assert set(wb.parts.ledger.approvals()) == set()
    release(wb, "two")
    git(workspace, "merge", "--no-edit", "side")
    assert set(wb.parts.ledger.approvals()) == {"one", "two"}
    assert wb.parts.ledger.verify().ok


@pytest.mark.parametrize("damage", [b"", b"1\n[]", b"\xff", None])
def test_a_damaged_cache_is_rebuilt(wb, workspace, damage):
    entry = release(wb)
    cache = workspace / ".workbench/cache/ledger"
    altered = cache.read_bytes().replace(b"Tester", b"Nobody")
    cache.write_bytes(altered if damage is None else damage)
    with Workbench(workspace) as fresh:
        assert fresh.log() == [entry]


def test_a_warm_start_does_not_import_git(wb, workspace):
    release(wb)
    script = (
        "import sys; from workbench import Workbench\n"
        "print(Workbench(sys.argv[1]).parts.catalog.get('style').reviewed, 'git' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script, workspace]) == b"True False\n"


def test_without_a_repository_tools_run_and_decisions_say_what_to_do(wb, workspace):
    shutil.rmtree(workspace / ".git")
    write_tool(workspace / "src/tools", "style")
    assert live(wb)[1] is False
    with pytest.raises(InputError, match="workbench init"):
        wb.retire("style")


def test_when_git_cannot_be_read_tools_run_unreviewed_with_a_warning(wb, workspace, caplog):
    entry = release(wb)
    shutil.rmtree(workspace / ".workbench/cache")
    (workspace / ".git/config").write_text("[broken")
    with Workbench(workspace) as fresh:
        assert live(fresh) == (entry.digest, False)
    assert "git cannot be read" in caplog.text


def test_a_trailer_cannot_point_a_decision_outside_the_tools(wb, workspace):
    message = git(workspace, "show", "-s", "--format=%B", release(wb).commit)
    git(
        workspace,
        "commit",
        "--allow-empty",
        "-m",
        message.replace("Tool: style", "Tool: ../../work"),
    )
    with pytest.raises(InputError, match="no tool"):
        wb.retire("../../work")
    assert (workspace / "work").is_dir()
