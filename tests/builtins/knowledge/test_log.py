"""The log loses nothing: not to other writers, a kill, damage or a newer version."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from workbench import ToolError

# Each note comes with a large document that replaces the last, so the log is rewritten often.
WRITER = """
import sys
from pathlib import Path
from workbench.builtins.knowledge.log import Chunk, DocumentRecord, KnowledgeLog, NoteRecord
folder, name, count = sys.argv[1:]
log = KnowledgeLog(Path(folder), lambda _: None)
passages = [Chunk(text="x" * 90_000)]
for n in range(int(count)):
    log.append(DocumentRecord(path=name, sha256="", passage_size=1, passages=passages))
    log.append(NoteRecord(content=f"{name} {n}"))
    print(name, n, flush=True)
"""


@pytest.fixture
def log(workspace):
    return workspace / ".workbench/knowledge/log.jsonl"


def writer(log, name, count):
    argv = [sys.executable, "-c", WRITER, log.parent, name, str(count)]
    return subprocess.Popen(argv, stdout=subprocess.PIPE, text=True)


def notes(log):
    records = map(json.loads, log.read_bytes().splitlines())
    return {record["content"] for record in records if record["kind"] == "note"}


def save(wb, content):
    wb.call("save_to_knowledge_base", {"content": content})


def test_processes_and_threads_write_side_by_side(wb, log):
    writers = [writer(log, name, 30) for name in ("one", "two", "three")]
    for each in writers:
        each.stdout.readline()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: save(wb, f"thread {n}"), range(30)))
    for each in writers:
        each.communicate()
    assert notes(log) == {f"{w} {n}" for w in ("one", "two", "three", "thread") for n in range(30)}
    assert log.stat().st_size < 10 * 90_000


def test_a_kill_loses_nothing_that_was_confirmed(wb, log):
    confirmed = set()
    for attempt in range(1, 5):
        victim = writer(log, f"victim{attempt}", 10**6)
        confirmed |= {victim.stdout.readline().strip() for _ in range(attempt * 3)}
        victim.kill()
        confirmed |= set(victim.stdout.read().split("\n")[:-1])
        victim.communicate()
    save(wb, "afterwards")
    assert notes(log) >= {*confirmed, "afterwards"}


@pytest.mark.parametrize("tail", [b'{"version": 1, "kind": "no', b"\0\0\xff\n", b"[]\n"])
def test_a_torn_or_damaged_line_is_set_aside_and_spoils_no_other(wb, ask, log, tail):
    save(wb, "first note")
    log.write_bytes(log.read_bytes() + tail)
    assert len(ask("note")) == 1
    save(wb, "second note")
    assert notes(log) == {"first note", "second note"}
    assert (log.parent / "damaged.txt").read_bytes().strip() == tail.strip()


def test_an_open_workbench_sees_an_edit_by_hand(wb, log):
    save(wb, "first note")
    save(wb, "second note")
    assert len(wb.call("query_knowledge_base", {"question": "note"})) == 2
    log.write_bytes(log.read_bytes().splitlines()[1])
    save(wb, "third note")
    found = wb.call("query_knowledge_base", {"question": "note"})
    assert {each["text"] for each in found} == {"second note", "third note"}


def test_a_newer_log_is_refused_and_left_alone(wb, cli, log):
    save(wb, "first note")
    log.write_bytes(before := log.read_bytes() + b'{"version": 2, "kind": "picture"}\n')
    for _ in range(2):
        with pytest.raises(ToolError, match="newer Workbench"):
            save(wb, "second note")
    assert "newer Workbench" in cli("ingest", "--rebuild").err
    assert any("newer Workbench" in tool.description for tool in wb.tools())
    assert log.read_bytes() == before
