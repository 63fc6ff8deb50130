"""What the model is sent and may send back, in both wire formats."""

import json
import re
from datetime import date

import pytest

from planner.arguments import signature
from planner.previews import count_tokens
from tests.support import write_tool
from tests.support.model_server import Refusal, ToolCalls, text_of

pytestmark = pytest.mark.usefixtures("tools")

TEXT = "def tool(n: int, size: int) -> str:\n    return (f'word{n} and so on\\n' * size)[:size]\n"
OVERFLOW = Refusal(400, "This model's maximum context length is 3000 tokens.")


def use(workspace, more="", **alias):
    settings = json.dumps({"openai/scripted": {"model": "openai/scripted", **alias}})
    (workspace / "workbench.yaml").write_text(f"models: {settings}\n{more}")


@pytest.fixture(params=["native", "json"])
def wire(request, workspace):
    use(workspace, tool_calls=request.param)
    return request.param


def calls(wire, *made):
    if wire == "native":
        return ToolCalls(*made)
    return [{"type": name, **args} for name, args in made]


@pytest.mark.parametrize("replies", ["native", "json"])
def test_either_format_takes_either_reply_and_journals_the_same_steps(wb, model, wire, replies):
    first = calls(replies, ("add", {"a": 1}), ("echo", {"value": [5]}))
    model.script(first, calls(replies, ("add", {"a": "$result2.0"})), "It is $result3.")
    run = wb.run("Count.")

    assert [(step.path, step.type, step.value) for step in run.steps] == [
        ("r1/0", "add", 2),
        ("r1/1", "echo", [5]),
        ("r2/0", "add", 6),
        ("r3/0", "say", "It is 6."),
    ]
    assert ("tools" in model.requests[0]) == (wire == "native")
    roles = [message["role"] for message in model.requests[1]["messages"]]
    assert roles.count("tool") == (2 if wire == replies == "native" else 0)


def test_each_native_call_gets_its_own_result(wb, model, workspace):
    use(workspace, tool_calls="native")
    loop = [{"type": "add", "a": 1, "out": "n"}, {"type": "add", "a": "$n"}]
    made = ("run_steps", {"steps": json.dumps(loop)}), ("root", {"n": -1}), ("add", {"a": 9})
    model.script(ToolCalls(*made), ToolCalls(("add", '{"a": '), ("add", {"a": 1})), "Done.")
    assert wb.run("Count.").answer == "Done."

    results = [m["content"] for m in model.requests[2]["messages"] if m["role"] == "tool"]
    assert results[0] == "add -> $n: 2\nadd -> $result1: 3"
    assert "no root of -1" in results[1]
    assert "not a valid JSON object" in results[3]
    assert [results[2][:7], results[4][:7]] == ["Not run", "Not run"]


def test_a_request_only_adds_to_the_last_even_through_a_review(wb, model, wire):
    tests = "from tool import tool\n\n\ndef test_it():\n    assert tool(2) == 4\n"
    draft = f"```python\ndef tool(n: int) -> int:\n    return 2 * n\n```\n```python\n{tests}```"
    asked = {"name": "double", "description": "Doubles.", "requirements": "Twice n."}
    model.script(calls(wire, ("create-tool", asked)), draft, calls(wire, ("double", {"n": 4})), "8")
    run = wb.run("Double 4.")
    wb.promote("double")
    assert wb.resume(run.id).answer == "8"

    first, _, second, third = model.requests
    assert "Doubles." in text_of(second)
    for before, after in [(first, second), (second, third)]:
        for key in before.keys() & {"messages", "tools"}:
            assert after[key][: len(before[key])] == before[key]


@pytest.mark.parametrize("guided", [False, True])
def test_no_prompt_holds_a_call_that_could_be_copied(wb, model, workspace, wire, guided):
    use(workspace, tool_calls=wire, guided=guided)
    model.script(calls(wire, ("missing", {})), "Done.")
    wb.run("Anything.")
    said = "\n".join(
        m["content"] for m in model.requests[1]["messages"] if m["role"] != "assistant"
    )
    assert not re.search(r'\{\s*"(type|plan|name)"|\bTOOL\b|\bSTEP\b', said)


def test_fail_ends_the_run_with_its_reason(cli, model, wire):
    model.script(calls(wire, ("fail", {"value": "There is no such order."})))
    outcome = cli("run", "Find order 9.", "--json")
    assert (outcome.status, outcome.json["status"]) == (1, "failed")
    assert outcome.json["error"] == "There is no such order."


def test_a_workspace_tool_named_fail_keeps_its_meaning(wb, tools):
    assert wb.execute({"type": "fail", "value": "No.", "on_error": "continue"}).error == "No."
    write_tool(tools, "fail", "def tool(value: str) -> str:\n    return value * 2\n")
    assert wb.execute({"type": "fail", "value": "a"}).answer == "aa"


def test_a_plan_tool_that_gives_up_fails_only_its_call(wb, tools):
    plan = json.dumps([{"type": "fail", "value": "No stock."}])
    write_tool(tools, "order", type="plan", files={"plan.json": plan})
    run = wb.execute([{"type": "order", "on_error": "continue"}, {"type": "say", "value": "on"}])
    assert (run.answer, run.steps[0].error) == ("on", "No stock.")


def test_the_model_is_told_the_date_the_company_and_the_files(wb, model, workspace):
    work = workspace / "work"
    (work / "logs").mkdir(parents=True)
    for number in range(60):
        (work / "logs" / f"{number}.log").touch()
        (work / f"z{number}.txt").write_text("x" * 2000)
    (work / ".secret").touch()
    model.script("Hello.", "Hello.")
    wb.run("What did we spend last month?")
    wb.run("Hello.", ask=str)

    assert re.search(rf"{date.today()} \d\d:\d\d \S+ \(UTC[+-]\d+\)", model.prompt(0))
    assert "Nobody is here" in model.prompt(0) and "A person is here" in model.prompt(1)
    assert "'logs' (a folder of 60), 'z0.txt' (2 kB)" in model.prompt(0)
    assert model.prompt(0).count(".txt") < 40 and ".secret" not in model.prompt(0)


def test_a_large_window_sees_a_file_whole(wb, model, workspace):
    use(workspace, context_window=200_000)
    (workspace / "work").mkdir(exist_ok=True)
    (workspace / "work/a.csv").write_text("".join(f"{n},{n * 7}.25\n" for n in range(2700)))
    model.script({"type": "read", "path": "a.csv"}, "Done.")
    wb.run("Read a.csv.")
    assert all(f"{n},{n * 7}.25" in model.prompt() for n in (0, 1350, 2699))


def test_a_small_window_sees_an_instruction_whole_and_pages_through_a_result(
    wb, model, workspace, tools
):
    use(workspace, context_window=8000)
    body = " ".join(f"Rule {n} is to be kind to all." for n in range(330))
    write_tool(tools, "rules", body=body)
    write_tool(tools, "count", "def tool() -> str:\n    return ' '.join(map(str, range(1000)))\n")

    def read_on(request):
        name, offset = re.findall(r"value (\$\w+) and offset (\d+)", text_of(request))[-1]
        return {"type": "show", "value": name, "offset": int(offset)}

    model.script({"type": "rules"}, "Done.", {"type": "count"}, read_on, "Done.")
    wb.run("Follow the rules.")
    wb.run("Count.")
    assert len(body) > 10_000 and body in model.prompt(1)
    assert "998 999" not in model.prompt(3) and "998 999" in model.prompt(4)


def test_old_results_are_masked_and_keep_their_names(wb, model, workspace, tools, wire):
    use(workspace, tool_calls=wire, context_window=8000)
    write_tool(tools, "text", TEXT)
    model.script(*(calls(wire, ("text", {"n": n, "size": 4000})) for n in range(12)), "$result1")
    assert wb.run("Read all twelve.").answer.startswith("word0 and")

    assert all(count_tokens(text_of(each)) < 6500 for each in model.requests)
    assert "Read all twelve." in model.prompt() and "still kept as $result1." in model.prompt()
    assert "word0 " not in model.prompt() and "word11 " in model.prompt()


def test_when_masking_is_not_enough_a_summary_stands_in_and_survives_a_restart(
    wb, model, workspace
):
    use(workspace, "limits: {max_rounds: 80}", context_window=4000)
    steps = [*({"type": "echo", "value": f"{n} " * 25} for n in range(40))]
    steps += [{"type": "ask", "value": "More?"}, "$result1"]

    def respond(request):
        return "Many were echoed." if "no longer fits" in text_of(request) else steps.pop(0)

    model.respond = respond
    run = wb.run("Echo a lot.")
    asked = len(model.requests)
    assert wb.resume(run.id, answer="no").answer == "0 " * 25
    assert asked > 41 and len(model.requests) <= asked + 2
    assert "Many were echoed." in model.prompt() and "Echo a lot." in model.prompt()


def test_an_overflow_leads_to_a_smaller_request(wb, model, tools):
    write_tool(tools, "text", TEXT)
    model.script({"type": "text", "n": 1, "size": 20_000})
    model.respond = lambda request: OVERFLOW if len(text_of(request)) > 9000 else "Done."
    assert wb.run("Read it.").answer == "Done."
    assert "Read it." in model.prompt() and "Cut here" in model.prompt()


def test_a_goal_that_cannot_fit_fails_with_the_cause(wb, model):
    model.respond = OVERFLOW
    assert "context window" in wb.run("Read it.").error
    assert len(model.requests) == 1


def test_a_name_that_was_filled_into_text_is_pointed_out(wb, model):
    code = {"type": "echo", "value": "say(`hi ${name}`)"}
    escaped = {"type": "echo", "value": "say(`hi \\${name}`)"}
    model.script([{"type": "add", "a": 1, "out": "name"}, code], escaped, "Done.")
    run = wb.run("Write code.")
    assert "$name was filled in" in model.requests[1]["messages"][-1]["content"]
    assert "filled in" not in model.requests[2]["messages"][-1]["content"]
    assert run.steps[2].value == "say(`hi ${name}`)"


def test_repeats_that_wait_are_bounded_by_time_and_not_by_count(wb, model, workspace, tools):
    use(workspace, "limits: {max_rounds: 3}")
    code = "import time\n\n\ndef tool() -> str:\n    time.sleep(0.5)\n    return 'busy'\n"
    write_tool(tools, "status", code)
    model.script(*[{"type": "status"}] * 6, "Ready.")
    assert wb.run("Wait for it.").answer == "Ready."


def test_a_rejection_is_the_reviewers_word_in_this_run_and_later_ones(wb, model, tmp_path):
    wb.stage(write_tool(tmp_path, "fetch", "def tool(): ...\n", permissions={"network": True}))
    model.script({"type": "fetch"}, "I see.", "Hello.")
    run = wb.run("Fetch.")
    wb.reject("fetch", "Use the cache.")
    wb.resume(run.id)
    wb.run("Fetch again.")

    said = "The reviewer rejected 'fetch': Use the cache."
    assert f"fetch FAILED: {said}" in model.prompt(1)
    assert model.requests[1]["messages"][:2] == model.requests[0]["messages"]
    assert f"\n{said}" in model.prompt(2)


def test_a_small_model_may_not_pass_over_a_failure_in_prose(wb, model, workspace):
    use(workspace, tool_calls="native", guided=True)
    model.script(ToolCalls(("root", {"n": -1})), ToolCalls(("root", {"n": 4})), "2")
    wb.run("Take a root.")
    assert [each.get("tool_choice") == "required" for each in model.requests] == [
        False,
        True,
        False,
    ]


def test_a_reply_streams_to_whoever_follows_the_run(wb, model):
    model.script("A fairly long answer, in several pieces.")
    events = []
    run = wb.run("Speak.", progress=events.append)
    pieces = [event.text for event in events if event.kind == "text"]
    assert len(pieces) > 1 and "".join(pieces) == run.answer


def test_json_text_fits_a_list(wb, tools):
    write_tool(tools, "total", "def tool(n: list[int]) -> int:\n    return sum(n)\n")
    assert wb.call("total", {"n": "[1, 2, 3]"}) == 6


def test_the_fields_behind_a_ref_are_shown():
    node = {"type": "object", "properties": {"state": {"$ref": "#/$defs/S"}}}
    node["properties"]["next"] = {"$ref": "#/$defs/Node"}
    schema = {"properties": {"node": {"$ref": "#/$defs/Node"}}, "required": ["node"]}
    schema["$defs"] = {"Node": node, "S": {"enum": ["open", "shut"]}}
    assert signature("f", schema) == 'f(node: {state?: "open"|"shut", next?: object})'


def test_a_guessed_encoding_is_named_to_the_model(wb, model, workspace):
    (workspace / "work").mkdir(exist_ok=True)
    (workspace / "work/a.txt").write_bytes("Łódź zwięźle".encode("cp1250"))
    model.script({"type": "read", "path": "a.txt"}, "Done.")
    wb.run("Read a.txt.")
    assert "Łódź" in model.prompt() and "guessed: Windows-1250" in model.prompt()


@pytest.mark.parametrize("sees", [True, False])
def test_an_image_in_a_result_goes_to_a_model_that_can_see_it(wb, model, workspace, sees):
    use(workspace, capabilities=["text", "tool_calling", *["image_input"] * sees])
    image = {"type": "image", "url": "data:image/png;base64,AAAA"}
    model.script({"type": "echo", "value": {"shots": [image]}}, "Done.")
    wb.run("Look.")
    last = json.dumps(model.requests[-1]["messages"][-1])
    assert "(an image)" in last and ("image_url" in last) == sees == ("AAAA" in last)


def test_a_small_model_that_has_glanced_at_data_must_use_a_tool_on_it(wb, model, workspace):
    use(workspace, guided=True)
    (workspace / "work").mkdir(exist_ok=True)
    (workspace / "work/a.csv").write_text("".join(f"{n},{n * 7}.25\n" for n in range(500)))
    (workspace / "work/a.txt").write_text("Some words of plain prose. " * 60 + "The end.")
    reads = ({"name": "read", "arguments": {"path": path}} for path in ("a.txt", "a.csv"))
    model.script(*reads, {"name": "add", "arguments": {"a": 1}}, "2")
    wb.run("Read the files.")

    def choices(request):
        calls = request["response_format"]["json_schema"]["schema"]["anyOf"]
        return {call["properties"]["name"]["enum"][0] for call in calls} & {"say", "read", "fail"}

    everything = {"say", "read", "fail"}
    assert list(map(choices, model.requests)) == [everything, everything, {"fail"}, everything]
    assert "The end." in model.prompt() and "499," not in model.prompt()
