"""Workers with clones of their own, on one PostgreSQL database."""

import re
import signal
import threading
from collections import Counter
from contextlib import ExitStack

import pytest

from tests.background.scripts import (
    daemon,
    in_thread,
    mark_then_answer,
    marks,
    result,
    say,
    spawn,
    status,
    write_mark,
)
from tests.support import git, wait_until, write_tool
from tests.support.command import Command
from tests.support.model_server import text_of
from workbench import Workbench


@pytest.fixture(autouse=True)
def database(monkeypatch, own_environment, postgres_url):
    monkeypatch.setenv("WORKBENCH_DATABASE_URL", postgres_url)


def commit(root, message="Change the tools"):
    git(root, "add", "-A")
    git(root, "commit", "-m", message)
    return git(root, "rev-parse", "HEAD")


def clone(workspace, name):
    git(workspace.parent, "clone", workspace, name)
    return workspace.parent / name


def worker_in(root):
    return in_thread(lambda wb, stop: wb.commands.work(stop), root, "Working")


def test_two_workers_finish_fifty_tasks_though_one_is_killed(workspace, model):
    write_mark(workspace / "src/tools")
    commit(workspace)
    clones = [clone(workspace, name) for name in ("one", "two")]
    answered, held, killed = [], [], threading.Event()

    def respond(request):
        item = re.search(r"item-\d+", text_of(request))[0]
        if "marked:" not in text_of(request):
            return {"type": "mark", "text": item}
        (answered if len(answered) < 20 else held).append(item)
        if item in held:
            killed.wait(300)
        return say(item)

    model.respond = respond
    said = []
    with ExitStack() as stack:
        victim, survivor = (stack.enter_context(daemon(Command(c), "worker")) for c in clones)
        victim.says("Working on tasks")
        survivor.says("Working on tasks")
        with Workbench(workspace, notify=said.append) as wb:
            tasks = {spawn(wb, f"Mark item-{number}"): f"item-{number}" for number in range(50)}
        # Now each worker has four tasks in hand, and each of those is half done.
        wait_until(lambda: len(held) == 8, timeout=300)
        victim.end(signal.SIGKILL)
        killed.set()
        wb = stack.enter_context(Workbench(workspace))
        wait_until(lambda: len(wb.runs(status="done")) == 50, timeout=300)
        assert {task: wb.get_run(task).answer for task in tasks} == tasks
        assert survivor.end(signal.SIGTERM) == 0
    assert Counter(marks(clones[0]) + marks(clones[1])) == Counter(tasks.values())
    assert len(model.requests) == 50 * 2 + 4, "only the replies that died are asked for again"
    assert marks(workspace) == []
    assert said[0].startswith("Left to the workers: task_")
    assert all(re.match("Working|Task task_|Stopped", line) for line in survivor.log.splitlines())


def test_a_worker_fast_forwards_to_the_commit_that_a_task_names(workspace, model):
    model.respond = mark_then_answer
    behind = clone(workspace, "behind")
    write_mark(workspace / "src/tools")
    needed = commit(workspace)
    with worker_in(behind) as said, Workbench(workspace) as wb:
        task = spawn(wb)
        assert result(wb, task)["result"] == "finished"
        assert wb.call("task_status", {"action": "get", "task_id": task})["commit"] == needed
    assert (git(behind, "rev-parse", "HEAD"), marks(behind)) == (needed, ["once"])
    assert f"Fast-forwarded this clone to {needed[:10]}." in said


def test_a_worker_that_cannot_have_the_tools_says_why_and_leaves_the_task(workspace, model):
    model.respond = mark_then_answer
    astray = clone(workspace, "astray")
    write_tool(astray / "src/tools", "own-notes")
    head = commit(astray)
    write_mark(workspace / "src/tools")
    commit(workspace)
    with worker_in(astray) as said, Workbench(workspace) as wb:
        assert result(wb, spawn(wb))["result"] == "finished"
    assert len([line for line in said if "it has commits of its own" in line]) == 1
    assert (git(astray, "rev-parse", "HEAD"), marks(astray)) == (head, [])
    assert marks(workspace) == ["once"]


def test_changes_that_are_not_committed_make_another_clone_unfit(workspace):
    write_tool(workspace / "src/tools", "notes")
    commit(workspace)
    other = clone(workspace, "other")
    with Workbench(workspace, watch=False) as here, Workbench(other, watch=False) as there:

        def mismatch():
            return there.parts.clone.mismatch(here.parts.clone.toolset(), update=True)

        assert mismatch() is None
        write_tool(other / "src/tools", "notes", body="Edited.")
        assert "this clone has changes to 'notes'" in mismatch()
        write_tool(workspace / "src/tools", "notes", body="Edited otherwise.")
        assert "'notes' had changes that were not committed" in mismatch()
        commit(workspace)
        assert "would be overwritten" in mismatch()
        assert "Edited." in (other / "src/tools/notes/Skill.md").read_text()


def test_a_task_parked_in_one_clone_is_not_failed_by_another(workspace, model, tmp_path):
    other = clone(workspace, "other")
    model.script({"type": "house-style"})
    with Workbench(workspace) as wb, Workbench(other) as there:
        wb.stage(write_tool(tmp_path, "house-style", description="How we write."))
        task = spawn(wb)
        wait_until(lambda: status(wb, task) == "waiting")
        assert not there.parts.runner.is_ready(there.get_run(task))
        wb.cancel(task)


def test_a_worker_outlives_the_loss_of_its_connections(workspace, model, postgres_url):
    import psycopg

    def cut_off(_):
        with psycopg.connect(postgres_url, autocommit=True) as connection:
            connection.execute(
                "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity"
                " WHERE datname = current_database() AND pid <> pg_backend_pid()"
            )
        return say("lost")

    closed = threading.Event()
    model.script(lambda request: closed.wait(120) and cut_off(request), say("found"))
    with worker_in(workspace) as said:
        with Workbench(workspace) as wb:
            task = spawn(wb)
        closed.set()
        wait_until(lambda: f"Task {task} is completed: found" in said)
