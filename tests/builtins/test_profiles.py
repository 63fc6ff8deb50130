"""A profile's `exec` and `memory`, which stand for built-in tools."""

import re

import pytest

from workbench import InputError

CAMEL = """
profiles:
  coder:
    model: "qwen3:8b"
    tools: ["exec", "read", "memory"]
    maxToolRounds: 4
    hooks:
      afterRun:
        - tool: memory
          args: { action: "append", file: "work-log.md", content: "{{response}}" }
"""
SNAKE = CAMEL.replace("maxToolRounds", "max_tool_rounds").replace("afterRun", "after_run")


def say(text):
    return {"type": "say", "value": text}


def run_as_coder(cli, model, *replies):
    model.script(*replies)
    return cli("run", "Greet me", "--profile", "coder", "--model", "openai/scripted", "--json").json


@pytest.mark.parametrize("settings", [CAMEL, SNAKE], ids=["camelCase", "snake_case"])
def test_exec_is_bash_and_a_memory_hook_keeps_each_answer(cli, wb, workspace, model, settings):
    (workspace / "workbench.yaml").write_text(settings)
    shell = {"type": "bash", "command": "printf hello", "out": "$ran"}
    run_as_coder(cli, model, shell, say("$ran.stdout"))
    run_as_coder(cli, model, {"type": "write", "path": "a", "content": ""}, say("{{goal}} $5"))
    assert re.search("'write' is not allowed.*memory_append", model.prompt())
    assert wb.call("memory_read", {"path": "work-log.md"}) == "hello\n{{goal}} $5"


def test_a_memory_hook_needs_a_known_action(wb, workspace):
    (workspace / "workbench.yaml").write_text(CAMEL.replace("append", "add"))
    with pytest.raises(InputError, match="read, write, append, list, delete"):
        wb.run("Greet me", profile="coder")


def test_a_wrong_argument_in_a_hook_is_refused_before_the_model_is_asked(wb, workspace, model):
    (workspace / "workbench.yaml").write_text(CAMEL.replace("content:", "contents:"))
    with pytest.raises(InputError, match=r"profile 'coder'.*contents"):
        wb.run("Greet me", profile="coder")
    assert not model.requests


def test_profiles_written_for_tailored_ai_work_unchanged(cli, wb, workspace, model, shared):
    page = (shared / "seeds/tailored-ai-profiles.txt").read_text()
    blocks = re.findall(r"(?m)^yaml\n(\w+:\n(?:(?: .*)?\n)+)", page)
    assert [block.split(":")[0] for block in blocks] == ["profiles", "cron"]
    (workspace / "workbench.yaml").write_text("".join(blocks))
    assert run_as_coder(cli, model, say("Hello."))["status"] == "done"
    assert wb.call("memory_read", {"path": "work-log.md"}) == "Hello."
    model.script(say("None."))
    assert wb.run("Find AI news", profile="researcher").answer == "None."
    assert model.requests[-1]["temperature"] == 0.5
    assert "web_search" in model.prompt() and "create-tool(" not in model.prompt()


def test_a_model_that_may_delegate_is_told_the_profiles(wb, workspace, model):
    (workspace / "workbench.yaml").write_text("profiles: {lead: {tools: [delegate]}, scout: {}}")
    model.script({"type": "say", "value": "ok"})
    wb.run("Have it looked into", profile="lead")
    assert "One of: lead, reasoning, scout." in model.prompt()
