import pytest

from planner.errors import PlanError
from planner.plan import MAX_STEPS, parse_plan

STEP = {"type": "add", "a": 1, "out": "$sum", "on_error": "continue"}
SAY = {"type": "say", "value": 1}


@pytest.mark.parametrize(
    "typed",
    [
        STEP,
        {"plan": [STEP], "description": "anything"},
        {"Plan": STEP},
        {"steps": [STEP]},
        [{"Type": " add ", "a": 1, "OUT": "sum", "On-Error": "Continue"}],
        [{"type": "add", "Args": {"a": 1}, "out": "$sum", "onError": "continue"}],
    ],
)
def test_a_plan_as_people_type_it_reads_like_a_clean_one(typed):
    assert parse_plan(typed).steps == parse_plan([STEP]).steps


def test_control_steps_take_any_key_case_and_a_lone_step_for_a_block():
    clean = {"type": "not_equals", "target": 1, "value": 2}
    typed = {"TYPE": "Not-Equals", "Target": 1, "Value": 2}
    assert (
        parse_plan({"Type": "IF", "Condition": typed, "Then": SAY}).steps
        == parse_plan([{"type": "if", "condition": clean, "then": [SAY], "else": []}]).steps
    )


def test_args_carries_parameters_named_like_the_keys_of_a_step():
    (step,) = parse_plan({"type": "t", "args": {"type": "a", "out": "b"}, "plan": 1}).steps
    assert (step.args, step.out) == ({"type": "a", "out": "b", "plan": 1}, None)


def test_tool_names_reach_into_blocks():
    inner = {"type": "map", "target": [], "body": [{"type": "deep"}, SAY]}
    assert parse_plan([STEP, inner]).tool_names() == {"add", "deep"}


def nested(depth):
    step = SAY
    for _ in range(depth):
        step = {"type": "map", "target": [1], "body": step}
    return step


def bomb():
    value = [1] * 10
    for _ in range(12):
        value = [value] * 10
    return {"type": "say", "value": value}


@pytest.mark.parametrize(
    ("typed", "complaint"),
    [
        ([], "empty"),
        ("say hi", "list of steps"),
        ([SAY, 3], "Step 2 is 3"),
        ({"type": "say", "values": 1}, "Did you mean 'value'"),
        ({"type": "map", "target": [], "body": [{"type": "ask"}]}, r"1.body.1 \(ask\) needs"),
        ({"type": "t", "out": "a.txt"}, "goes under args"),
        ({"type": "t", "on_error": "retry"}, "continue"),
        ({"type": "t", "a": 1, "args": {"a": 2}}, "both"),
        ({"type": "if", "then": [], "condition": {"type": "equal", "target": 1}}, "'equals'"),
        ({"type": "if", "then": [], "condition": {"type": "gte", "target": 1}}, "'value'"),
        ({"type": "say", "value": {1, 2}}, "not JSON"),
        pytest.param([SAY] * (MAX_STEPS + 1), "steps", id="long"),
        pytest.param(nested(2000), "nested", id="deep"),
        pytest.param(bomb(), "values", id="shared lists"),
    ],
)
def test_a_bad_plan_says_where_and_why(typed, complaint):
    with pytest.raises(PlanError, match=complaint):
        parse_plan(typed)


def test_the_deepest_plan_allowed_runs(wb):
    run = wb.execute(nested(97))
    assert (run.error, run.answer) == (None, 1)
