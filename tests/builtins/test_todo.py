from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.builtins.calling import acknowledged, configure, refusal, writer
from workbench import Workbench


@pytest.fixture(params=["sqlite", "postgres"])
def database(request, monkeypatch):
    if request.param == "postgres":
        monkeypatch.setenv("WORKBENCH_DATABASE_URL", request.getfixturevalue("postgres_url"))
    return request.param


def test_the_list_is_replaced_whole_filtered_and_kept(database, wb, workspace):
    assert wb.call("todo_read") == []
    wb.call("todo_write", {"todos": [{"content": "dropped"}]})
    todos = [{"content": "50% of é?"}, {"id": 1, "content": "b", "status": "in_progress"}]
    stored = [
        {"id": "2", "content": "50% of é?", "status": "pending"},
        {"id": "1", "content": "b", "status": "in_progress"},
    ]
    assert wb.call("todo_write", {"todos": todos}) == stored
    with Workbench(workspace, watch=False) as later:
        assert later.call("todo_read") == stored
        assert later.call("todo_read", {"status_filter": "in_progress"}) == stored[1:]
        assert later.call("todo_read", {"status_filter": "cancelled"}) == []
        assert later.call("todo_write", {"todos": []}) == later.call("todo_read") == []
    assert (workspace / ".workbench/todos.db").exists() == (database == "sqlite")


def test_each_user_and_topic_has_a_list(database, cli):
    cli("call", "todo_write", "--args", '{"todos": [{"content": "a"}]}', "--user", "ada")
    for options, count in {"--user ada": 1, "--user ada --topic tax": 0, "": 0}.items():
        assert len(cli("call", "todo_read", "--json", *options.split()).json["value"]) == count


def test_a_bad_list_leaves_the_old_one(database, wb):
    full = wb.call("todo_write", {"todos": [{"content": "a"}] * 100})
    for reason, todos in {
        "limit of 100": [{"content": "a"}] * 101,
        "must be one of": [{"content": "a", "status": "done"}],
        "is empty": [{"content": " "}],
        "is missing": [{"status": "pending"}],
        "2000 characters": [{"content": "a" * 2001}],
        "the id '1'": [{"id": "1", "content": "a"}, {"id": 1, "content": "b"}],
        "must be a list": "buy milk",
    }.items():
        assert reason in refusal(wb, "todo_write", todos=todos)
    assert "'status_filter' must be" in refusal(wb, "todo_read", status_filter="done")
    assert wb.call("todo_read") == full


def test_the_limit_is_a_setting(wb, workspace):
    configure(workspace, todo={"max_todos": 1})
    assert "limit of 1 " in refusal(wb, "todo_write", todos=[{"content": "a"}] * 2)


def test_concurrent_writers_and_a_kill_leave_one_whole_list(database, wb, workspace):
    victim = writer(workspace, "todo_write", {"todos": [{"content": "#"}] * 50}, rounds=10**6)
    victim.stdout.readline()

    def write_and_read(number):
        wb.call("todo_write", {"todos": [{"content": f"ours {number}"}] * 50})
        return [todo["content"] for todo in wb.call("todo_read")]

    try:
        with ThreadPoolExecutor(4) as pool:
            lists = list(pool.map(write_and_read, range(12)))
    finally:
        victim.kill()
        acknowledged(victim)
    lists.append([todo["content"] for todo in wb.call("todo_read")])
    assert {(len(each), len(set(each))) for each in lists} == {(50, 1)}


def test_thinking_is_kept_with_the_run(wb):
    thought = {"thought": "Rates first.", "next_steps": ["Fetch", "Filter"]}
    run = wb.execute([{"type": "thinking", **thought}])
    assert wb.get_run(run.id).steps[0].value == thought
    assert wb.call("thinking", {"thought": "a"}) == {"thought": "a", "next_steps": []}
    assert "empty" in refusal(wb, "thinking", thought=" ")
