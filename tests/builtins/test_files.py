import os
import re
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.builtins.calling import acknowledged, configure, refusal, writer
from tests.support import write_tool
from workbench import Workbench
from workbench.errors import ToolError

CHANGE = {"old_string": "secret", "new_string": "changed"}
ON_A_FILE = {
    "read": {},
    "write": {"content": "changed"},
    "edit": CHANGE,
    "multi_edit": {"edits": [CHANGE]},
    "grep": {"pattern": "secret"},
}
EVERY_TOOL = {**ON_A_FILE, "ls": {}, "glob": {"pattern": "*"}}


@pytest.fixture
def work(workspace):
    (workspace / "work").mkdir(exist_ok=True)
    return workspace / "work"


@pytest.fixture
def outside(tmp_path):
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside/file.txt").write_text("secret")
    return tmp_path / "outside"


def edit(wb, path, old, new, **more):
    return wb.call("edit", {"path": path, "old_string": old, "new_string": new, **more})


def test_what_is_written_reads_back_whole_or_by_lines(wb, work):
    text = "één\r\ntwo\fstill two\nthree"
    wb.call("write", {"path": "new/deep/a.txt", "content": text})
    assert (work / "new/deep/a.txt").read_bytes() == text.encode()
    assert wb.call("read", {"path": "./new//deep/a.txt"}) == text
    assert (
        wb.call("read", {"path": "new/deep/a.txt", "offset": 2, "limit": 1}) == "two\fstill two\n"
    )
    assert wb.call("read", {"path": "new/deep/a.txt", "offset": 3}) == "three"
    assert "past the end" in refusal(wb, "read", path="new/deep/a.txt", offset=4)
    assert "at least 1" in refusal(wb, "read", path="new/deep/a.txt", limit=0)


def test_a_long_file_is_read_whole_and_a_part_says_how_to_read_on(wb, work):
    (work / "a.txt").write_text(text := "ten bytes.\n" * 3000)
    events = []
    assert wb.call("read", {"path": "a.txt"}, progress=events.append) == text
    wb.call("read", {"path": "a.txt", "offset": 2991, "limit": 10}, progress=events.append)
    wb.call("read", {"path": "a.txt", "offset": 11, "limit": 10}, progress=events.append)
    notes = [event.text for event in events if event.kind == "note"]
    assert notes == ["These are lines 11 to 20 of 3000. For the rest, read with offset 21."]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [("Łódź", "cp1250"), ("zwięźle", "cp1250"), ("café", "cp1252"), ("Привет, мир", "cp1251")],
)
def test_a_guessed_encoding_is_named_beside_the_exact_text(cli, wb, work, caplog, text, encoding):
    (work / "a.txt").write_bytes(f"{text} 1\r\n".encode(encoding))
    assert wb.call("read", {"path": "a.txt", "encoding": encoding}) == f"{text} 1\r\n"
    assert "guessed" not in caplog.text
    guess = wb.call("read", {"path": "a.txt"})
    named = re.search(r"guessed: .*\((\w+)\)", caplog.text)[1]
    assert guess.encode(named) == (work / "a.txt").read_bytes()
    assert cli("call", "read", "--args", '{"path": "a.txt"}').err.count("guessed") == 1
    assert named in edit(wb, "a.txt", "1", "2")
    assert "guessed" not in edit(wb, "a.txt", f"{text} 2", f"3 {text}", encoding=encoding)
    assert (work / "a.txt").read_bytes() == f"3 {text}\r\n".encode(encoding)


def test_a_wrong_encoding_is_refused(wb, work):
    (work / "a.txt").write_bytes(before := b"secret \x87\x90")
    assert "not valid utf-8" in refusal(wb, "read", path="a.txt", encoding="utf-8")
    assert "not a text encoding" in refusal(wb, "read", path="a.txt", encoding="polish")
    # This code page has two spellings of the last character, and Python writes the other.
    assert "other bytes" in refusal(wb, "edit", path="a.txt", encoding="cp932", **CHANGE)
    assert (work / "a.txt").read_bytes() == before


def test_bad_paths_and_contents_are_explained(wb, work):
    (work / "folder").mkdir()
    (work / "image.png").write_bytes(b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR")
    assert "does not exist" in refusal(wb, "read", path="none.txt")
    assert "is a folder" in refusal(wb, "read", path="folder")
    assert "is a folder" in refusal(wb, "write", path="folder", content="")
    assert "binary" in refusal(wb, "read", path="image.png")
    assert "Not a directory" in refusal(wb, "write", path="image.png/a", content="")
    assert "does not name a file" in refusal(wb, "write", path="new/", content="")
    assert "NUL" in refusal(wb, "read", path="a\0b")
    assert "too long" in refusal(wb, "write", path="a" * 300, content="")
    assert "folders deep" in refusal(wb, "write", path="a/" * 200 + "b", content="")
    assert "cannot hold" in refusal(wb, "write", path="a.txt", content="\ud800")
    assert sorted(os.listdir(work)) == ["folder", "image.png"]  # noqa: PTH208


@pytest.mark.parametrize("tool", EVERY_TOOL)
def test_nothing_leads_out_of_the_work_folder(wb, work, outside, tool):
    (work / "absolute").symlink_to(outside)
    (work / "relative").symlink_to("../../outside")
    (work / "file").symlink_to(outside / "file.txt")
    (work / "dangling").symlink_to(outside / "new.txt")
    (work / "detour").symlink_to(f"{work}/../../outside/file.txt")
    (work / "loop").symlink_to("loop")
    reasons = {
        str(outside / "file.txt"): "absolute",
        str(work / "a.txt"): "absolute",
        "~/a.txt": "absolute",
        "../../outside/file.txt": "'..'",
        "a/../b": "'..'",
        "loop": "levels of symbolic links",
        **dict.fromkeys(["absolute/file.txt", "relative/file.txt", "file"], "leads outside"),
        **dict.fromkeys(["dangling", "detour", "absolute/new/a.txt"], "leads outside"),
    }
    for path, reason in reasons.items():
        assert reason in refusal(wb, tool, path=path, **EVERY_TOOL[tool])
    assert [(path.name, path.read_text()) for path in outside.iterdir()] == [("file.txt", "secret")]


def test_links_that_stay_inside_are_followed_and_kept(wb, work):
    wb.call("write", {"path": "data/a.txt", "content": "one"})
    (work / "links").mkdir()
    (work / "links/relative").symlink_to("../data/a.txt")
    (work / "links/absolute").symlink_to(work / "data")
    edit(wb, "links/relative", "one", "two")
    assert (work / "links/relative").is_symlink()
    assert wb.call("read", {"path": "links/absolute/a.txt"}) == "two"


@pytest.mark.parametrize("swapped", ["folder", "folder/file.txt"])
def test_a_link_planted_in_mid_call_is_not_followed(wb, work, outside, monkeypatch, swapped):
    real_open, victim = os.open, work / swapped

    def plant_then_open(name, *args, **options):
        if name == victim.name and not victim.is_symlink():
            victim.rename(work / "moved")
            victim.symlink_to(outside / swapped.removeprefix("folder").lstrip("/"))
        return real_open(name, *args, **options)

    wb.call("write", {"path": "folder/file.txt", "content": "ours"})
    monkeypatch.setattr(os, "open", plant_then_open)
    assert "cannot be used" in refusal(wb, "edit", path="folder/file.txt", **CHANGE)
    assert victim.is_symlink()
    assert (outside / "file.txt").read_text() == "secret"


@pytest.mark.parametrize(
    "step",
    [{"type": "read", "path": "file.txt"}, {"type": "bash", "command": "cat *"}, {"type": "peek"}],
    ids=lambda step: step["type"],
)
def test_a_users_folder_swapped_for_a_link_in_mid_run_is_refused(workspace, work, outside, step):
    def swap(event):
        if event.step and not (work / "ada/default").is_symlink():
            (work / "ada/default").rmdir()
            (work / "ada/default").symlink_to(outside)

    code = "def tool() -> str: return open('file.txt').read()"
    write_tool(workspace / "src/tools", "peek", code, permissions={"files": "read"})
    with Workbench(workspace, user="ada", watch=False) as wb:
        run = wb.execute([{"type": "thinking", "thought": "Wait."}, step], progress=swap)
    assert (run.status, run.answer) == ("failed", None)
    assert (work / "ada/default").is_symlink()


@pytest.mark.parametrize("tool", ON_A_FILE)
def test_a_pipe_is_refused_without_waiting_for_it(wb, work, tool):
    os.mkfifo(work / "pipe")
    assert "not a regular file" in refusal(wb, tool, path="pipe", **ON_A_FILE[tool])


def test_each_user_and_topic_has_a_folder(cli, work):
    write = ("call", "write", "--args", '{"path": "a.txt", "content": "mine"}')
    read = ("call", "read", "--args", '{"path": "a.txt"}', "--json")
    assert cli(*write, "--user", "ada", "--topic", "tax").status == 0
    assert (work / "ada/tax/a.txt").read_text() == "mine"
    assert cli(*read, "--user", "ada", "--topic", "tax").json["value"] == "mine"
    assert not cli(*read, "--user", "ada", "--topic", "other").json["ok"]
    (work / "bob/tax").mkdir(parents=True)
    (work / "bob/tax/a.txt").symlink_to("../../ada/tax/a.txt")
    assert "leads outside" in cli(*read, "--user", "bob", "--topic", "tax").json["error"]


def test_the_size_limit_counts_bytes_and_holds_for_every_tool(wb, workspace, work):
    configure(workspace, files={"max_file_size_bytes": 10})
    (work / "big.txt").write_text("secret12345")
    for tool in ("read", "edit", "multi_edit", "grep"):
        assert "size limit" in refusal(wb, tool, path="big.txt", **ON_A_FILE[tool])
    wb.call("write", {"path": "a.txt", "content": "0123456789"})
    assert "size limit" in refusal(wb, "write", path="a.txt", content="é" * 6)
    for longer in ("ab", "é"):
        assert "size limit" in refusal(wb, "edit", path="a.txt", old_string="0", new_string=longer)
    assert wb.call("read", {"path": "a.txt"}) == "0123456789"


def test_the_default_size_limit_is_ten_megabytes(wb, work):
    (work / "big.txt").write_text("x" * (10 * 2**20 + 1))
    assert "10,485,760" in refusal(wb, "read", path="big.txt")


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("mark", "encoding"),
    [
        *(("", name) for name in ("utf-8", "cp1252", "utf-16-le")),
        *(("\ufeff", name) for name in ("utf-8", "utf-16-le", "utf-16-be", "utf-32-le")),
    ],
)
def test_an_edit_keeps_encoding_line_ends_and_mode(wb, work, mark, encoding, line_end):
    def saved(text):
        return (mark + text.replace("\n", line_end)).encode(encoding)

    (file := work / "a.txt").write_bytes(saved("café\none\ntwo\nend"))
    file.chmod(0o750)
    edit(wb, "a.txt", "one\ntwo", "1\né\n2")
    assert file.read_bytes() == saved("café\n1\né\n2\nend")
    assert file.stat().st_mode & 0o777 == 0o750


def test_an_edit_leaves_mixed_line_ends_elsewhere_alone(wb, work):
    (file := work / "a.txt").write_bytes(b"a\r\nx\nb\r\nx\r\nc\n")
    assert "2 replacements" in edit(wb, "a.txt", "x", "\\1", replace_all=True)
    assert file.read_bytes() == b"a\r\n\\1\nb\r\n\\1\r\nc\n"


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ("missing", "x", "not found"),
        ("a  =  1", "x", "other spacing"),
        ("= 1", "x", "2 times in 'a.txt', first on lines 1 and 2"),
        ("zz", "x", "2 times"),
        ("", "x", "empty"),
        ("zzz", "zzz", "the same"),
        ("zzz", "日本", "cp1252, which cannot hold"),
    ],
)
def test_an_unclear_edit_changes_nothing(wb, work, old, new, reason):
    (work / "a.txt").write_bytes(before := b"a = 1\nb = 1\nzzz caf\xe9\n")
    assert reason in refusal(wb, "edit", path="a.txt", old_string=old, new_string=new)
    assert (work / "a.txt").read_bytes() == before


def test_a_read_only_file_stays_as_it_is(wb, work):
    (work / "a.txt").write_text("secret")
    (work / "a.txt").chmod(0o444)
    assert "read-only" in refusal(wb, "edit", path="a.txt", **CHANGE)
    assert "read-only" in refusal(wb, "write", path="a.txt", content="")


def test_multi_edit_applies_all_in_order_or_none(wb, work):
    (work / "a.txt").write_text("a b b")
    first = {"old_string": "a", "new_string": "c"}
    assert "Edit 2 failed" in refusal(wb, "multi_edit", path="a.txt", edits=[first, first])
    assert "empty" in refusal(wb, "multi_edit", path="a.txt", edits=[])
    assert "missing" in refusal(wb, "multi_edit", path="a.txt", edits=[{"old_string": "a"}])
    assert (work / "a.txt").read_text() == "a b b"
    rest = [
        {"old_string": "c b", "new_string": "b b"},
        {"old_string": "b", "new_string": "d", "replace_all": True},
    ]
    wb.call("multi_edit", {"path": "a.txt", "edits": [first, *rest]})
    assert (work / "a.txt").read_text() == "d d d"


def test_concurrent_edits_by_threads_and_processes_all_land(wb, workspace, work):
    (work / "a.txt").write_text("END")
    adding = {"path": "a.txt", "old_string": "END"}
    others = [
        writer(workspace, "edit", {**adding, "new_string": f"{name}# END"}, rounds=30)
        for name in "ab"
    ]
    for other in others:
        other.stdout.readline()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda number: edit(wb, "a.txt", "END", f"c{number} END"), range(30)))
    assert [other.wait(300) for other in others] == [0, 0]
    expected = [f"{name}{number}" for name in "abc" for number in range(30)]
    assert sorted((work / "a.txt").read_text().split()) == sorted([*expected, "END"])


def test_a_reader_never_sees_half_a_write(wb, work):
    versions, done = ["a" * 200_000, "b" * 300_000], threading.Event()
    (work / "a.txt").write_text(versions[0])

    def watch():
        seen = {(work / "a.txt").read_text()}
        while not done.is_set():
            seen.add((work / "a.txt").read_text())
        return seen

    with ThreadPoolExecutor(1) as pool:
        watching = pool.submit(watch)
        try:
            for version in versions * 5:
                wb.call("write", {"path": "a.txt", "content": version})
        finally:
            done.set()
    assert watching.result() <= set(versions)


def test_a_kill_in_mid_write_leaves_the_old_file_and_no_lock(wb, workspace, work):
    (work / "a.txt").write_text("secret")
    victim = writer(workspace, "edit", {"path": "a.txt", **CHANGE}, die_at="fsync")
    assert (acknowledged(victim), victim.returncode) == ([], -signal.SIGKILL)
    assert (work / "a.txt").read_text() == "secret"
    assert wb.call("ls") == ["a.txt"]
    edit(wb, "a.txt", "secret", "again")
    assert [path.name for path in work.iterdir()] == ["a.txt"]


def test_the_group_has_a_switch(wb, workspace):
    configure(workspace, files=False)
    assert {*EVERY_TOOL, "bash"}.isdisjoint(tool.name for tool in wb.tools())
    with pytest.raises(ToolError, match="switched off"):
        wb.call("ls")
