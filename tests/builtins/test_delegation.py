"""Sub-agents, through the catalog, litellm and a loopback model."""

import json
import threading

import pytest

from tests.support import write_tool
from tests.support.model_server import Refusal, text_of
from workbench import ToolError

ECHO = "def tool(text: str) -> str:\n    return text\n"
ALIASES = """
models:
  fast: openai/quick
  deep: {model: openai/slow, temperature: 0.1, timeout: 0.3}
  costly: openai/costly
allowed_models: [fast, deep]
model_retries: 0
"""


def say(value):
    return {"type": "say", "value": value}


@pytest.fixture(autouse=True)
def settings(workspace):
    (workspace / "workbench.yaml").write_text(ALIASES)
    write_tool(workspace / "src/tools", "echo", ECHO)


def test_a_sub_agent_uses_tools_and_its_spend_counts_for_the_parent(wb, model):
    model.script({"type": "echo", "text": "found"}, say("It is found."))
    run = wb.execute([{"type": "delegate_task", "task": "Find it", "context": "Look left."}])
    assert run.answer == "It is found."
    assert "Look left." in model.prompt(0)
    assert [step.type for step in run.steps] == ["delegate_task", "echo", "say"]
    assert (run.usage.model_calls, run.usage.tokens) == (2, 220)


def test_a_sub_agent_spends_within_the_limits_of_its_parent(wb, workspace, model):
    (workspace / "workbench.yaml").write_text("limits: {max_tokens: 200}")
    model.respond = lambda _: {"type": "echo", "text": str(len(model.requests))}
    run = wb.execute([{"type": "delegate_task", "task": "Go on", "on_error": "continue"}, say(1)])
    assert (run.status, len(model.requests)) == ("failed", 2)


def test_the_model_and_temperature_follow_the_alias_unless_given(wb, model):
    model.respond = "ok"
    for args in ({"model": "fast"}, {"model": "fast", "temperature": 0}, {"provider": "fast"}):
        wb.call("delegate_task", {"task": "t", "use_tools": False, **args})
    wb.call("delegate_task", {"task": "t", "use_tools": False, "model": "deep", "timeout": 30})
    assert [(each["model"], each["temperature"]) for each in model.requests] == [
        ("quick", 0.7),
        ("quick", 0),
        ("quick", 0.7),
        ("slow", 0.1),
    ]


def test_a_model_outside_allowed_models_is_refused(wb, model):
    with pytest.raises(ToolError, match="allowed_models"):
        wb.call("delegate_task", {"task": "t", "model": "costly"})
    assert model.requests == []


def test_a_slow_sub_agent_times_out_and_the_run_goes_on(wb, workspace, model):
    write_tool(workspace / "src/tools", "nap", "import time\ndef tool():\n    time.sleep(600)\n")
    model.respond = {"type": "nap"}
    step = {"type": "delegate_task", "task": "t", "model": "deep", "on_error": "continue"}
    run = wb.execute([step, say("went on")])
    assert (run.answer, run.steps[0].ok) == ("went on", False)
    assert "0.3 s" in run.steps[0].error


def test_depth_is_one(wb, model):
    model.script({"type": "delegate_task", "task": "deeper"}, say("alone"))
    assert wb.call("delegate_task", {"task": "Delegate this to a sub-agent"}) == "alone"
    assert "delegate_task(" not in model.prompt(0)
    assert "cannot start agents" in model.prompt(1)


def test_a_sub_agent_has_no_more_rights_than_its_parent(wb, workspace, model):
    (workspace / "workbench.yaml").write_text("profiles: {boss: {tools: [delegate_task]}}")
    model.script({"type": "echo", "text": "x"}, say("could not"))
    wb.call("delegate_task", {"task": "Echo"}, profile="boss")
    assert "'echo' is not allowed" in model.prompt(1)


def test_a_tool_cannot_reach_past_its_permissions_through_a_sub_agent(wb, workspace, model):
    code = "def tool(ctx):\n    return ctx.call('delegate_task', {'task': 'Echo'})\n"
    write_tool(workspace / "src/tools", "sly", code, permissions={"tools": ["delegate_task"]})
    model.script({"type": "echo", "text": "x"}, say("could not"))
    wb.call("sly")
    assert "'echo' is not allowed" in model.prompt(1)


@pytest.mark.parametrize(
    "schema",
    [
        {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]},
        {"n": "integer"},
    ],
)
def test_json_is_validated_and_corrected_once(wb, model, schema):
    args = {
        "task": "t",
        "use_tools": False,
        "response_format": "json",
        "json_schema": json.dumps(schema),
    }
    model.script('{"n": "three"}', 'Here: ```json\n{"n": 3}\n```', "{}", "no")
    assert wb.call("delegate_task", args) == {"n": 3}
    assert "'three' is not of type 'integer'" in model.prompt(1)
    with pytest.raises(ToolError, match="not the JSON"):
        wb.call("delegate_task", args)


@pytest.mark.parametrize(
    ("schema", "wrong", "right"),
    [
        ({"items": ["string"]}, {"items": [1]}, {"items": ["pen"]}),
        ({"items": "integer"}, {}, {"items": 2}),
        ({"type": "string", "wheels": "integer"}, {"type": "car"}, {"type": "car", "wheels": 4}),
        ({"items": {"type": "string"}}, [1], ["pen"]),
        ({"type": "integer", "minimum": 3}, 2, 3),
    ],
)
def test_a_sketch_may_have_fields_named_like_schema_keywords(wb, model, schema, wrong, right):
    model.script(wrong, right)
    args = {"task": "t", "use_tools": False, "json_schema": json.dumps(schema)}
    assert wb.call("delegate_task", args) == right


def test_an_empty_task_is_called_that(wb):
    with pytest.raises(ToolError, match="The task is empty"):
        wb.call("delegate_task", {"task": " "})


def test_a_schema_is_never_fetched(wb, model):
    model.respond = "{}"
    schema = {"$ref": f"{model.url}/schema"}
    with pytest.raises(ToolError, match="not in it"):
        wb.call("delegate_task", {"task": "t", "use_tools": False, "json_schema": schema})


def test_code_comes_without_its_fence(wb, model):
    model.script("Sure:\n```python\nx = 1\n```")
    args = {"task": "t", "use_tools": False, "response_format": "code"}
    assert wb.call("delegate_task", args) == "x = 1\n"


@pytest.mark.parametrize(
    "wrong", [{"timeout": 5}, {"temperature": 3}, {"task": " "}, {"json_schema": "{"}]
)
def test_bad_arguments_are_named(wb, wrong):
    with pytest.raises(ToolError, match=next(iter(wrong))):
        wb.call("delegate_task", {"task": "t", **wrong})


def test_parallel_tasks_overlap_keep_their_order_and_fail_alone(wb, model):
    everyone = threading.Barrier(3, timeout=60)

    def respond(request):
        everyone.wait()
        task = text_of(request)
        return Refusal(401) if task == "two" else task.upper()

    model.respond = respond
    tasks = [{"task": task, "use_tools": False} for task in ("one", "two", "three")]
    results = wb.call("delegate_parallel", {"tasks": [*tasks, {"tsak": "typo"}]})
    assert [(each["ok"], each["value"]) for each in results] == [
        (True, "ONE"),
        (False, None),
        (True, "THREE"),
        (False, None),
    ]


def test_a_sub_agent_parks_and_resumes_with_its_parent(wb, model):
    model.script([{"type": "ask", "value": "Which?", "out": "$w"}, say("Chose $w")])
    run = wb.execute([{"type": "delegate_parallel", "tasks": ["Choose"]}])
    assert run.status == "waiting"
    assert wb.resume(run.id, answer="red").answer[0]["value"] == "Chose red"
    assert len(model.requests) == 1


def test_a_short_timeout_for_parallel_tasks_ends_only_those_with_none_of_their_own(wb, model):
    over = threading.Event()
    model.respond = lambda request: "ok" if text_of(request) == "quick" else over.wait(120)
    tasks = [
        {"task": "slow", "use_tools": False},
        {"task": "quick", "use_tools": False, "timeout": 600},
    ]
    slow, quick = wb.call("delegate_parallel", {"tasks": tasks, "timeout": 1})
    over.set()
    assert (slow["ok"], quick["value"]) == (False, "ok")
    with pytest.raises(ToolError, match="timeout must be from 1 to 600"):
        wb.call("delegate_parallel", {"tasks": tasks, "timeout": 0})
