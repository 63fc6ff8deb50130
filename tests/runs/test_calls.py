"""One call, through the real catalog, workers and journal."""

import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

import pytest

from tests.support import wait_until, write_tool
from workbench import InputError, ToolError, ToolNotLiveError, Workbench, WorkbenchError

ADD = "def tool(a: int, b: int = 1) -> int:\n    return a + b\n"
RELAY = "def tool(name: str, args: dict, ctx):\n    return ctx.call(name, args)\n"


@pytest.fixture
def tools(workspace):
    return workspace / "src/tools"


def test_a_call_returns_the_value_under_any_spelling_of_the_name(wb, tools):
    write_tool(tools, "add-up", ADD)
    assert wb.call("Add_Up", {"a": 2, "b": 3}) == 5


def test_wrong_arguments_are_refused_by_name(wb, tools):
    write_tool(tools, "add", ADD)
    with pytest.raises(ToolError, match="'c'"):
        wb.call("add", {"a": 1, "c": 2})


@pytest.mark.parametrize("value", [Path("a"), {1}, b"a", float("nan")])
def test_an_argument_that_is_not_json_is_refused(wb, tools, value):
    write_tool(tools, "take", "def tool(anything):\n    return 1\n")
    with pytest.raises(ToolError, match="arguments of take are not JSON"):
        wb.call("take", {"anything": [value]})


def test_a_variable_that_is_not_json_starts_no_run(wb):
    with pytest.raises(InputError, match="variables are not JSON"):
        wb.execute([{"type": "say", "value": "$file"}], {"file": Path("a")})
    assert wb.runs() == []


def test_closing_fails_a_call_in_flight_with_a_tool_error(wb, workspace, tools):
    code = "import time\ndef tool():\n    open('began', 'w').close()\n    time.sleep(300)\n"
    write_tool(tools, "slow", code, permissions={"files": "write"}, timeout=300)
    with ThreadPoolExecutor() as pool:
        call = pool.submit(wb.call, "slow")
        wait_until((workspace / "work/began").exists)
        wb.close()
    with pytest.raises(ToolError, match="closed before 'slow' finished"):
        call.result()


def test_a_closed_workbench_runs_and_decides_nothing(wb, tools, tmp_path):
    write_tool(tools, "style")
    wb.stage(draft := write_tool(tmp_path, "tone"))
    wb.close()
    for act, *arguments in [
        (wb.call, "style"),
        (wb.stage, draft),
        (wb.promote, "tone"),
        (wb.reject, "tone", "No."),
        (wb.adopt, "style"),
        (wb.rollback, "style"),
        (wb.retire, "style"),
    ]:
        with pytest.raises(WorkbenchError, match="This workbench is closed"):
            act(*arguments)
    assert wb.log() == []


def test_an_unknown_tool_gets_the_nearest_name(wb, tools):
    write_tool(tools, "tally", ADD)
    with pytest.raises(ToolError, match="Did you mean 'tally'"):
        wb.call("taly")


def test_a_broken_tool_gives_its_reason_and_harms_no_other(wb, tools):
    write_tool(tools, "add", ADD)
    write_tool(tools, "bad", "def tool(:\n")
    with pytest.raises(ToolError, match=r"broken.*tool\.py:1"):
        wb.call("bad")
    assert wb.call("add", {"a": 1}) == 2


def test_a_staged_tool_is_not_called(wb, workspace):
    write_tool(workspace / "src/tools-staging", "add", ADD)
    with pytest.raises(ToolNotLiveError, match="workbench promote add"):
        wb.call("add", {"a": 1})


def test_a_header_cannot_make_a_tool_trusted(wb, tools):
    import os

    write_tool(tools, "pid", "import os\ndef tool():\n    return os.getpid()\n", trusted=True)
    assert wb.call("pid") != os.getpid()


def test_a_call_in_flight_finishes_on_the_version_that_it_began_with(wb, workspace, tools):
    code = """
        import pathlib, time
        def tool():
            pathlib.Path("began").touch()
            while not pathlib.Path("go").exists():
                time.sleep(0.01)
            import late
            return late.VERSION
    """
    folder = write_tool(
        tools, "slow", code, files={"late.py": "VERSION = 1"}, permissions={"files": "write"}
    )
    values = []
    call = threading.Thread(target=lambda: values.append(wb.call("slow")))
    call.start()
    wait_until((workspace / "work/began").exists)
    (folder / "late.py").write_text("VERSION = 2")
    (workspace / "work/go").touch()
    call.join()
    assert [*values, wb.call("slow")] == [1, 2]


def test_an_instruction_gives_its_body_and_its_references_on_demand(wb, tools):
    write_tool(tools, "style", body="Be brief.", files={"references/tone.md": "Be kind."})
    assert wb.call("style").strip() == "Be brief."
    assert wb.call("style", {"file": "references/tone.md"}) == "Be kind."
    with pytest.raises(ToolError, match=r"references/tone\.md"):
        wb.call("style", {"file": "../../../workbench.yaml"})


def test_a_prompt_tool_sends_its_body_and_the_input(wb, tools, model):
    write_tool(tools, "shorten", type="prompt", body="Shorten the text.")
    model.script("Short.")
    assert wb.call("shorten", {"target": "A long text."}) == "Short."
    assert "Shorten the text." in model.prompt()
    assert "A long text." in model.prompt()


def test_a_plan_tool_binds_its_arguments(wb, tools):
    write_tool(tools, "add", ADD)
    plan = '[{"type": "add", "a": "$n", "b": "$n"}]'
    write_tool(
        tools, "double", type="plan", files={"plan.json": plan}, schema_hint={"n": "integer"}
    )
    assert wb.call("double", {"n": 4}) == 8


def test_recursion_is_bounded(wb, tools):
    write_tool(tools, "again", type="plan", files={"plan.json": '[{"type": "again"}]'})
    with pytest.raises(ToolError, match="nested over 8 deep"):
        wb.call("again")


def test_ctx_reaches_only_the_declared_tools(wb, tools):
    write_tool(tools, "add", ADD)
    write_tool(tools, "relay", RELAY)
    arguments = {"name": "add", "args": {"a": 1}}
    with pytest.raises(ToolError, match=r"lacks the permission 'tools: \[add\]'"):
        wb.call("relay", arguments)
    write_tool(tools, "relay", RELAY, permissions={"tools": ["add"]})
    assert wb.call("relay", arguments) == 2


def test_ctx_reaches_the_model_only_when_declared(wb, tools, model):
    code = "def tool(ctx):\n    return ctx.complete('Say hi')\n"
    model.script("hi")
    write_tool(tools, "greet", code)
    with pytest.raises(ToolError, match="lacks the permission 'model: true'"):
        wb.call("greet")
    assert model.requests == []
    write_tool(tools, "greet", code, permissions={"model": True})
    assert wb.call("greet") == "hi"


def test_a_nested_call_never_bypasses_the_allowlist(wb, workspace, tools):
    (workspace / "workbench.yaml").write_text("profiles: {narrow: {tools: [relay]}}")
    write_tool(tools, "add", ADD)
    write_tool(tools, "relay", RELAY, permissions={"tools": ["add"]})
    with pytest.raises(ToolError, match="'add' is not allowed"):
        wb.call("relay", {"name": "add", "args": {"a": 1}}, profile="narrow")


def test_calls_are_recorded_with_their_digest_within_the_retention(wb, workspace, tools):
    (workspace / "workbench.yaml").write_text("retention: {calls_per_tool: 3}")
    write_tool(tools, "add", ADD)
    for a in range(5):
        wb.call("add", {"a": a})
    [digest] = [tool.digest for tool in wb.tools() if tool.name == "add"]
    kept = wb.parts.calls.recent("add")
    assert [(call.args["a"], call.value, call.digest) for call in kept] == [
        (a, a + 1, digest) for a in (4, 3, 2)
    ]
    assert wb.parts.calls.usage()["add"].calls == 5


def test_a_tool_cannot_go_on_past_a_journal_that_failed(wb, workspace, tools):
    code = """
        def tool(ctx):
            try:
                return ctx.call("add", {"a": 1})
            except Exception:
                return "went on"
    """
    write_tool(tools, "add", ADD)
    write_tool(tools, "hardy", code, permissions={"tools": ["add"]})
    wb.runs()
    with closing(sqlite3.connect(workspace / ".workbench/journal.db")) as journal:
        journal.execute(
            "CREATE TRIGGER full BEFORE INSERT ON steps WHEN NEW.type = 'add'"
            " BEGIN SELECT RAISE(FAIL, 'the disk is full'); END"
        )
    with suppress(WorkbenchError):
        wb.execute([{"type": "hardy"}])
    [step] = wb.get_run(wb.runs()[0].id).steps
    assert step.state == "started"


def test_users_and_topics_get_folders_of_their_own(workspace, tools):
    write_tool(
        tools,
        "where",
        "import os\ndef tool():\n    return os.getcwd()\n",
        permissions={"files": "read"},
    )
    with Workbench(workspace, user="ann", topic="tax") as wb:
        assert wb.call("where") == str(workspace / "work/ann/tax")
    with pytest.raises(InputError, match="not a valid id"):
        Workbench(workspace, user="../src")


@pytest.mark.parametrize("folder", [".", "..", "src", "src/tools/x", ".git", ".workbench"])
def test_a_work_folder_that_would_expose_the_workspace_is_refused(workspace, folder):
    with pytest.raises(InputError, match="would let tools reach"):
        Workbench(workspace, files=workspace / folder)


@pytest.mark.parametrize("place", ["work", "work/reports"])
def test_settings_that_a_tool_could_have_written_are_never_obeyed(workspace, place):
    (folder := workspace / place).mkdir(exist_ok=True)
    assert Workbench(folder).root == workspace
    (folder / "workbench.yaml").write_text("sandbox: {allow_unconfined: true}")
    with pytest.raises(InputError, match="cannot be a workspace"):
        Workbench(folder)
