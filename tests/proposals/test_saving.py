import json
from dataclasses import replace

import pytest

from tests.support import write_tool
from workbench.proposals.save_as.builder import build_plan
from workbench.runs.records import RunRequest, StepRecord

ORDERS = """
    def tool(order: str) -> dict:
        return {
            "A-17": {"id": "A-17", "sku": "bolt", "quantity": 3, "status": "shipped"},
            "B-20": {"id": "B-20", "sku": "nut", "quantity": 10, "status": "packed"},
        }[order]
"""
PRICES = "def tool(sku: str) -> float:\n    return {'bolt': 12.5, 'nut': 2.25}[sku]\n"
MULTIPLY = "def tool(a: float, b: float) -> float:\n    return a * b\n"
GOAL = "What does order A-17 cost?"
ORDER = {"type": "get-order", "order": "A-17"}


def say(value):
    return {"type": "say", "value": value}


@pytest.fixture(autouse=True)
def shop(workspace):
    tools = workspace / "src/tools"
    write_tool(tools, "get-order", ORDERS)
    write_tool(tools, "unit-price", PRICES)
    write_tool(tools, "multiply", MULTIPLY)
    write_tool(tools, "echo", "def tool(text: str) -> str:\n    return text\n")


@pytest.fixture
def save(wb, cli, model):
    """Runs a goal on scripted replies, then saves and promotes it as `saved`."""

    def save(goal, *replies, variables=None):
        model.script(*replies)
        run = wb.run(goal, variables)
        assert run.status == "done", run.error
        saved = cli("runs", run.id, "--save-as", "saved", "--json")
        assert saved.status == 0, saved.out
        wb.promote("saved")
        return saved.json

    return save


def costed(answer):
    price, total = {"type": "unit-price", "sku": "bolt"}, {"type": "multiply", "a": 3, "b": 12.5}
    return ORDER, price, total, say(answer)


def test_copied_literals_become_references_and_the_next_time_costs_no_model_call(wb, save, model):
    saved = save(GOAL, *costed("Order A-17 costs $37.50."))
    asked = len(model.requests)

    run = wb.execute([{"type": "saved", "order": "B-20"}])

    assert run.answer == 22.5
    assert (run.usage.model_calls, len(model.requests)) == (0, asked)
    assert saved["description"] == "What does order <order> cost?"
    assert saved["origin"]["kind"] == "run"
    assert set(saved["reaches"]) == {"get-order", "unit-price", "multiply"}
    assert wb.call("saved") == 37.5


@pytest.mark.parametrize(
    "wording",
    [
        "About 38 dollars.",
        "It costs 37.5, or 45 with tax.",
        "Yes, 37.5 is within the budget.",
        "It is Shipped, and costs 37.5.",
        "Thirty-seven fifty.",
        "Order A-17 costs $result3.",
    ],
)
def test_wording_that_rests_on_the_old_results_gives_way_to_the_new_ones(wb, save, wording):
    saved = save(GOAL, *costed(wording))

    assert wb.call("saved", {"order": "B-20"}) == 22.5
    assert "results themselves" in " ".join(saved["caveats"])


def test_failed_refused_and_scaffolding_steps_are_dropped(wb, save):
    create = {"type": "create-tool", "name": "tone", "description": "Tone of voice."}
    saved = save(
        GOAL,
        '{"type": "cut off',
        {"type": "request_tools", "query": "orders"},
        {**create, "requirements": "Be brief.", "tool_type": "instruction"},
        [say("Looking."), {"type": "get-order", "order": "A17"}, {"type": "echo", "text": "never"}],
        ORDER,
        say("$result3.status"),
    )

    assert [step["type"] for step in saved["plan"]] == ["get-order", "say"]
    assert wb.call("saved", {"order": "B-20"}) == "packed"


def test_a_result_that_the_model_overwrote_is_still_there_to_refer_to(wb, save):
    bolt, nut = ({"type": "unit-price", "sku": sku, "out": "$r"} for sku in ("bolt", "nut"))
    save("Prices of bolt and nut", bolt, nut, say("bolt: 12.5, nut: $r"))

    assert wb.call("saved", {"sku": "nut", "sku_2": "bolt"}) == {"r": 2.25, "r_2": 12.5}


def test_equal_values_in_the_goal_are_separate_parameters(wb, save):
    save("Multiply 4 by 4", {"type": "multiply", "a": 4, "b": 4}, say(16))

    assert wb.call("saved", {"a": 2, "b": 5}) == 10


def test_an_answer_that_equals_an_input_by_chance_is_not_taken_for_it(wb, save):
    save("Multiply 7 by 1", {"type": "multiply", "a": 7, "b": 1}, say("7 times 1 is 7"))

    assert wb.call("saved", {"a": 2, "b": 5}) == 10


def test_a_text_argument_that_only_contains_known_values_stays_and_is_pointed_out(wb, save):
    note = {"type": "echo", "text": "A-17: 3 of bolt for desk 12"}
    saved = save("Label order A-17 for desk 12", ORDER, note, say("$result2"))

    assert list(saved["parameters"]["properties"]) == ["order"]
    assert saved["caveats"] == ["Step 2 (echo) keeps what the model wrote for text."]


@pytest.mark.parametrize("goal", ["Twice order A-17", "Twice 17.5", "Twice 1,17", "Twice -17"])
def test_a_part_of_a_word_of_the_goal_is_not_a_parameter(save, goal):
    saved = save(goal, {"type": "multiply", "a": 17, "b": 2}, say("$result1"))

    assert saved["plan"][0] == {"type": "multiply", "a": 17, "b": 2, "out": "$multiply"}


def test_a_value_in_both_the_goal_and_a_result_is_pointed_out(save):
    saved = save("Twice the 3 in A-17", ORDER, {"type": "multiply", "a": 3, "b": 2}, say(6))

    assert "takes $a, but $get_order.quantity had the same value" in " ".join(saved["caveats"])


def test_a_value_that_the_model_worked_out_itself_is_pointed_out(save):
    saved = save(GOAL, ORDER, {"type": "multiply", "a": 3, "b": 99}, say("$result2"))

    assert any("Step 2 (multiply) keeps what the model wrote for b" in c for c in saved["caveats"])


def test_a_choice_among_results_is_not_frozen_into_the_answer(wb, save):
    prices = {"type": "map", "target": ["bolt", "nut"], "body": {"type": "unit-price"}}
    prices["body"]["sku"] = "$item"
    save("Lower price of bolt and nut", prices, say("It is 2.25"))

    assert wb.call("saved", {"items": ["nut", "bolt", "nut"]}) == [2.25, 12.5, 2.25]


def test_a_branch_that_the_model_wrote_is_decided_anew(wb, save):
    many = {"type": "greater_than", "target": "$result1.quantity", "value": 5}
    branch = {"type": "if", "condition": many, "then": say("Yes"), "else": say("No")}
    save("Is order A-17 for over 5 items?", ORDER, branch)

    assert wb.call("saved") == "No"
    assert wb.call("saved", {"order": "B-20"}) == "Yes"
    assert wb.call("saved", {"limit": 2}) == "Yes"


def test_a_run_that_guided_mode_journalled_is_saved_too(wb):
    order = {"id": "A-17", "status": "shipped"}
    rounds = [{"type": "get-order", "args": {"order": "A-17"}}, say("$result1.status")]
    first, second = ({"error": None, "steps": [step], "untrusted": []} for step in rounds)
    records = [
        StepRecord("note/guided/", "note", "guided", "done", value=True),
        StepRecord("r0/briefing", "check", "check", "done", value={"tools": []}),
        StepRecord("r1/check", "check", "check", "done", value=first),
        StepRecord("r1/0", "call", "get-order", "done", {"order": "A-17"}, order),
        StepRecord("r2/reply", "reply", "reply", "done", value={"text": "It is shipped."}),
        StepRecord("r2/check", "check", "check", "done", value=second),
        StepRecord("r2/0", "control", "say", "done", value="shipped"),
    ]
    run = replace(wb.execute([say("")]), request=RunRequest("What is the status of order A-17?"))
    specs = {tool.name: tool.spec for tool in wb.tools()}

    plan = build_plan(run, records, specs.get)

    assert wb.execute(plan.steps, {"order": "B-20"}).answer == "packed"


def test_a_show_step_is_left_out_and_takes_no_result_name(wb):
    show, price = {"type": "show", "value": "$result1"}, {"type": "unit-price", "sku": "bolt"}
    rounds = [[ORDER], [show, price], [say("$result2")]]
    records = [
        *(
            StepRecord(f"r{n}/check", "check", "check", "done", value={"error": None, "steps": it})
            for n, it in enumerate(rounds, 1)
        ),
        StepRecord("r1/0", "call", "get-order", "done", {"order": "A-17"}, {"sku": "bolt"}),
        StepRecord("r2/0", "control", "show", "done"),
        StepRecord("r2/1", "call", "unit-price", "done", {"sku": "bolt"}, 12.5),
    ]
    run = replace(wb.execute([say("")]), request=RunRequest(GOAL))

    plan = build_plan(run, records, {tool.name: tool.spec for tool in wb.tools()}.get)

    assert plan.tools == ["get-order", "unit-price"]
    assert (plan.steps[-1], plan.caveats) == (say("$unit_price"), [])


def test_variables_become_parameters_and_a_secret_gets_no_default(wb, cli):
    plan = [
        {"type": "unit-price", "sku": "$sku", "out": "$price"},
        {"type": "echo", "text": "$api_key"},
        say("One $sku: $price"),
    ]
    run = wb.execute(plan, {"sku": "bolt", "api_key": "hunter2", "unused": 1})

    saved = cli("runs", run.id, "--save-as", "saved", "--json").json
    wb.promote("saved")

    assert saved["plan"] == plan
    assert saved["parameters"]["required"] == ["api_key"]
    assert "hunter2" not in json.dumps(saved)
    assert wb.call("saved", {"sku": "nut", "api_key": "x"}) == "One nut: 2.25"


def test_what_cannot_be_saved_is_refused_and_nothing_is_staged(wb, cli, model, workspace):
    model.script(say("Paris"))
    bare, failed = wb.run("Capital of France?"), wb.execute([{**ORDER, "order": "none"}])
    good, orphan = wb.execute([ORDER]), wb.execute([{"type": "echo", "text": "hi"}])
    (workspace / "src/tools/echo/tool.py").unlink()

    for run, name, reason in [
        (bare, "x", "called no tool"),
        (failed, "x", "is failed"),
        (good, "get_order", "another name"),
        (good, "../x", "cannot be a tool's name"),
        (orphan, "x", "no longer a working tool 'echo'"),
    ]:
        refused = cli("runs", run.id, "--save-as", name)
        assert (refused.status, reason in refused.err) == (2, True), refused.err
    assert wb.staged() == []
