"""What the model is shown, and what bounds it."""

import base64

import pytest

from tests.support import write_tool
from workbench import InputError

DONE = {"type": "say", "value": "done"}
ECHO = "def tool(text: str) -> str:\n    return text\n"


def settle(workspace, text):
    (workspace / "workbench.yaml").write_text(text)


def test_a_pinned_instruction_is_in_every_prompt(wb, workspace, model):
    write_tool(workspace / "src/tools", "house-style", body="Dates are ISO.", pinned=True)
    write_tool(workspace / "src/tools", "other", body="Only on request.")
    model.script(DONE)
    wb.run("Anything")
    assert "Dates are ISO." in model.prompt()
    assert "Only on request." not in model.prompt()


def test_a_workspace_overrides_a_prompt(wb, workspace, model):
    (workspace / "templates/planner").mkdir(parents=True)
    (workspace / "templates/planner/system.j2").write_text("Our own prompt.")
    model.script(DONE)
    wb.run("Anything")
    assert "Our own prompt." in model.prompt()


def test_request_tools_puts_a_tool_beyond_the_budget_on_offer(wb, workspace, model):
    settle(workspace, "max_tools: 3")
    for name in ("apples", "pears", "plums"):
        write_tool(workspace / "src/tools", name, ECHO, description=f"Count the {name}.")
    write_tool(workspace / "src/tools", "zebra", ECHO, description="Paint stripes.")
    model.script({"type": "request_tools", "query": "paint stripes", "k": 1}, DONE)
    wb.run("Count the apples")
    assert "zebra" not in model.requests[0]["messages"][0]["content"]
    assert "- zebra(" in model.requests[1]["messages"][-1]["content"]


def test_spend_is_bounded(wb, workspace, model):
    settle(workspace, "limits: {max_tokens: 200}")
    write_tool(workspace / "src/tools", "echo", ECHO)
    model.respond = lambda _: {"type": "echo", "text": str(len(model.requests))}
    run = wb.run("Go on for ever")
    assert (run.status, len(model.requests)) == ("failed", 2)
    assert "limits.max_tokens" in run.error


def test_time_is_bounded(wb, workspace):
    settle(workspace, "limits: {max_seconds: 0.5}")
    write_tool(
        workspace / "src/tools",
        "nap",
        "import time\ndef tool():\n    time.sleep(600)\n",
        timeout=600,
    )
    assert "limits.max_seconds" in wb.execute([{"type": "nap"}]).error


def test_a_picture_reaches_the_model(wb, tmp_path, model):
    picture = b"\x89PNG\r\n\x1a\n pixels"
    (tmp_path / "p.png").write_bytes(picture)
    model.script(DONE)
    wb.run("What is this?", images=[tmp_path / "p.png"])
    assert base64.b64encode(picture).decode() in str(model.requests[0]["messages"])
    (tmp_path / "p.png").write_text("not a picture")
    with pytest.raises(InputError, match="not a PNG"):
        wb.run("What is this?", images=[tmp_path / "p.png"])


def test_a_profile_sets_model_temperature_instructions_and_tools(wb, workspace, model):
    settle(
        workspace,
        "profiles: {terse: {model: openai/other, temperature: 0.25, instructions: Be terse.,"
        " tools: [echo]}}",
    )
    for name in ("echo", "hidden"):
        write_tool(workspace / "src/tools", name, ECHO)
    model.script({"type": "hidden", "text": "x"}, DONE)
    run = wb.run("Echo hidden things", profile="terse")
    assert (model.requests[0]["model"], model.requests[0]["temperature"]) == ("other", 0.25)
    assert "Be terse." in model.prompt(0)
    assert "The hidden tool." not in model.prompt(0)
    assert "'hidden' is not allowed" in model.prompt(1)
    assert [step.type for step in run.steps if step.ok] == ["say"]


def test_max_tool_rounds_ends_the_run(wb, workspace, model):
    settle(workspace, "profiles: {brief: {maxToolRounds: 2}}")
    write_tool(workspace / "src/tools", "echo", ECHO)
    model.respond = lambda _: {"type": "echo", "text": str(len(model.requests))}
    run = wb.run("Go on for ever", profile="brief")
    assert (run.status, len(run.steps)) == ("failed", 2)


def test_hooks_run_before_and_after(wb, workspace, model):
    settle(
        workspace,
        """
        profiles:
          logged:
            hooks:
              before_run: [{tool: echo, args: {text: the weather is fine}}]
              afterRun: [{tool: echo, args: {text: "said {{response}}"}}]
        """,
    )
    write_tool(workspace / "src/tools", "echo", ECHO)
    model.script(DONE)
    run = wb.run("Anything", profile="logged")
    assert "the weather is fine" in model.prompt()
    assert (run.answer, run.steps[-1].value) == ("done", "said done")


def test_a_mistake_in_a_profile_is_named_before_anything_runs(wb, workspace):
    settle(workspace, "profiles: {coder: {tools: [ecko]}}")
    write_tool(workspace / "src/tools", "echo", ECHO)
    with pytest.raises(InputError, match="nearest is 'echo'"):
        wb.run("Anything", profile="coder")
    with pytest.raises(InputError, match="Did you mean 'coder'"):
        wb.run("Anything", profile="codr")
    assert wb.runs() == []
