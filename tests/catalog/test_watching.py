import errno
import itertools
import shutil

import pytest

from tests.support import git, wait_until, write_tool
from workbench.catalog.snapshots import digest_of

CODE = "def tool(): ...\n"


@pytest.fixture
def changes(catalog, tools):
    """Gives the names announced since it was last called, once the watcher has caught up."""
    write_tool(tools, "tally", CODE, files={"helper.py": "A = 1"})
    write_tool(tools, "marker")
    heard, turns = [], itertools.count()
    catalog.watch()
    catalog.subscribe(heard.append)

    def changes(expected=0):
        wait_until(lambda: len(heard) >= expected, timeout=20)
        save(tools / "marker" / "Skill.md", f"Turn {next(turns)}.")
        wait_until(lambda: "marker" in heard, timeout=20)
        names = sorted(name for name in heard if name != "marker")
        heard.clear()
        return names

    return changes


def save(path, text):
    draft = path.with_name(f"{path.name}.tmp")
    draft.write_text(text)
    draft.replace(path)


def test_a_move_in_and_a_move_out_each_register_once(changes, tools, workspace):
    write_tool(workspace / "src" / "tools-staging", "new", CODE).rename(tools / "new")
    assert changes(1) == ["new"]
    save(tools / "new" / "tool.py", CODE + "# edited\n")
    assert changes(1) == ["new"]
    (tools / "new").rename(workspace / "new")
    assert changes(1) == ["new"]


def test_a_helper_saved_at_the_same_size_registers_once(changes, tools, catalog):
    save(tools / "tally" / "helper.py", "A = 2")
    assert changes(1) == ["tally"]
    assert catalog.get("tally").digest == digest_of(tools / "tally")
    assert changes() == []


def test_a_checkout_and_a_deletion_each_register_once(changes, tools):
    git(tools, "add", "tally")
    git(tools, "commit", "-m", "Keep")
    shutil.rmtree(tools / "tally")
    assert changes(1) == ["tally"]
    git(tools, "checkout", "tally")
    assert changes(1) == ["tally"]


def test_droppings_and_a_save_without_change_register_nothing(changes, tools):
    (tools / "tally" / "__pycache__").mkdir()
    (tools / "tally" / "__pycache__" / "tool.pyc").write_text("x")
    (tools / "tally" / ".tool.py.swp").write_text("x")
    save(tools / "tally" / "tool.py", CODE)
    assert changes() == []


def test_watching_outlives_the_tools_folder(catalog, tools, tmp_path):
    write_tool(tools, "old")
    heard = []
    catalog.watch()
    catalog.subscribe(heard.append)
    shutil.rmtree(tools)
    tools.mkdir()
    write_tool(tmp_path, "new").rename(tools / "new")
    wait_until(lambda: sorted(heard) == ["new", "old"], timeout=20)
    save(tools / "new" / "Skill.md", "Edited.")
    wait_until(lambda: sorted(heard) == ["new", "new", "old"], timeout=20)


def test_it_polls_and_says_so_when_the_system_has_no_watches_left(
    catalog, tools, tmp_path, monkeypatch, caplog
):
    def refuse(*args, **options):
        raise OSError(errno.ENOSPC, "inotify watch limit reached")

    monkeypatch.setattr("watchdog.observers.api.BaseObserver.schedule", refuse)
    heard = []
    catalog.subscribe(heard.append)
    catalog.watch()
    write_tool(tmp_path, "new").rename(tools / "new")
    wait_until(lambda: heard == ["new"])
    assert "max_user_watches" in caplog.text


def test_a_subscriber_that_fails_or_leaves_harms_no_other(catalog, tools):
    stayed, left = [], []
    catalog.subscribe(lambda name: 1 / 0)
    catalog.subscribe(stayed.append)
    catalog.subscribe(left.append)()
    write_tool(tools, "new")
    catalog.refresh("new")
    assert (stayed, left) == (["new"], [])
