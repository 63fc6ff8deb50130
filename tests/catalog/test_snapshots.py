import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import git, write_tool
from workbench.catalog.snapshots import Snapshots, left_out
from workbench.catalog.spec import SkillError
from workbench.errors import InputError, WorkbenchError


@pytest.fixture
def snapshots(tmp_path):
    return Snapshots(tmp_path / "snapshots")


@pytest.fixture
def folder(tmp_path):
    return write_tool(tmp_path, "tally", "def tool(): ...\n", files={"a/b.txt": "b", "a.txt": "a"})


def test_the_digest_is_the_tree_id_that_git_gives(snapshots, folder):
    for name, data in {
        "dos": b"a\r\nb\n",
        "mac": b"a\rb\r\n",
        "é.bin": b"\0\r\n",
        "a-": b"",
    }.items():
        (folder / name).write_bytes(data)
    (folder / "empty").mkdir()
    digest = snapshots.take(folder)
    git(folder, "init")
    git(folder, "-c", "core.autocrlf=input", "add", ".")
    assert digest == git(folder, "write-tree") == snapshots.take(folder)


def test_line_ends_modes_and_droppings_leave_the_digest_alone(snapshots, folder):
    digest = snapshots.take(folder)
    code = folder / "tool.py"
    code.write_bytes(code.read_bytes().replace(b"\n", b"\r\n"))
    code.chmod(0o755)
    (folder / "__pycache__").mkdir()
    droppings = [".DS_Store", ".tool.py.swp", "__pycache__/tool.pyc", "tool.pyc", "tool.py~"]
    for name in droppings:
        (folder / name).write_text("x")
    (folder / ".#tool.py").symlink_to("someone@host.1")
    assert snapshots.take(folder) == digest
    assert left_out(folder) == [".#tool.py", *droppings]


def test_a_snapshot_keeps_exactly_the_digested_files(snapshots, folder):
    (folder / "stray.pyc").write_text("x")
    digest = snapshots.take(folder)
    (folder / "a.txt").write_text("edited")
    path = snapshots.path(digest)
    kept = {file.relative_to(path).as_posix() for file in path.rglob("*") if file.is_file()}
    assert kept == {"Skill.md", "tool.py", "a.txt", "a/b.txt"}
    assert (path / "a.txt").read_text() == "a"
    assert snapshots.put(snapshots.files(digest)) == digest


def test_a_damaged_snapshot_is_noticed_and_mended(tmp_path, snapshots, folder):
    digest = snapshots.take(folder)
    files = snapshots.files(digest)
    (snapshots.path(digest) / "tool.py").unlink()
    (snapshots.path(digest) / "extra.py").write_text("x")
    later = Snapshots(tmp_path / "snapshots")
    assert not later.has(digest)
    with pytest.raises(WorkbenchError, match="damaged"):
        later.files(digest)
    assert later.files(later.take(folder)) == files


def test_many_may_take_the_same_snapshot_at_once(tmp_path, folder):
    with ThreadPoolExecutor(8) as pool:
        digests = set(pool.map(lambda _: Snapshots(tmp_path / "s").take(folder), range(16)))
    assert digests == {path.name for path in (tmp_path / "s").iterdir()}


def test_a_link_within_the_folder_counts_as_a_copy(snapshots, folder):
    (folder / "same.txt").symlink_to("a/b.txt")
    (folder / "again").symlink_to("a")
    files = snapshots.files(snapshots.take(folder))
    assert files["same.txt"] == files["again/b.txt"] == b"b"


@pytest.mark.parametrize(
    ("target", "reason"),
    [("../../outside", "leaves"), ("gone", "dangling"), ("link", "loop"), ("..", "loop")],
)
def test_other_links_are_refused_with_a_reason(snapshots, folder, target, reason):
    (folder.parent / "outside").write_text("x")
    (folder / "a" / "link").symlink_to(target)
    with pytest.raises(SkillError, match=f"^a/link: .*{reason}"):
        snapshots.take(folder)


def test_a_pipe_and_a_huge_file_are_refused_unread(snapshots, folder):
    os.mkfifo(folder / "pipe")
    with pytest.raises(SkillError, match="pipe"):
        snapshots.take(folder)
    os.truncate(folder / "a.txt", 2**30)
    with pytest.raises(SkillError, match="limit of 64 MB"):
        snapshots.take(folder)


def test_paths_cannot_leave_the_store(snapshots):
    with pytest.raises(SkillError):
        snapshots.put({"../x": b""})
    with pytest.raises(InputError):
        snapshots.path("../x")
