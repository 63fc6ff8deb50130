import pytest

from planner.conditions import Condition
from tests.support import write_tool

pytestmark = pytest.mark.usefixtures("tools")


def say(value):
    return {"type": "say", "value": value}


def when(kind, target, **value):
    return {"type": kind, "target": target, **value}


def each(target, *body, **more):
    return {"type": "map", "target": target, "as": "n", "body": list(body), **more}


def calls(run):
    return sorted(step.path for step in run.steps if step.type not in ("say", "ask"))


@pytest.mark.parametrize(
    ("kind", "target", "value", "holds"),
    [
        ("equals", "3", 3, True),
        ("equals", "1.0", "1", False),
        ("equals", True, 1, False),
        ("not_equals", [1], [2], True),
        ("greater_than", "10", "9", True),
        ("less_than", "2024-01-31", "2024-02-01", True),
        ("gte", 2, 2, True),
        ("lte", 3, 2, False),
        ("contains", "abc", "b", True),
        ("contains", {"k": 1}, "k", True),
        ("not_contains", [1, 2], 2, False),
        ("matches_pattern", "a12", r"\d+$", True),
        ("empty", [], None, True),
        ("empty", 0, None, False),
        ("has_value", " ", None, False),
        ("has_value", "$missing", None, False),
        ("bound", "$x", None, True),
        ("notbound", "$x.field", None, True),
    ],
)
def test_conditions(kind, target, value, holds):
    assert Condition(kind, target, value).holds({"x": None}, {"x"}) is holds


def test_the_answer_is_the_last_say_or_else_the_last_value(wb):
    assert wb.execute([say(1), say(2), {"type": "add", "a": 9}]).answer == 2
    assert wb.execute([{"type": "ADD", "a": "$n"}], {"n": "9"}).answer == 10


def test_loops_and_branches_run_under_paths_of_their_own(wb):
    count = {"type": "add", "a": "$n", "out": "$n"}
    run = wb.execute(
        [
            {"type": "while", "condition": when("less_than", "$n", value=2), "body": [count]},
            {"type": "if", "condition": when("equals", "$n", value=0), "then": [], "else": [count]},
            each([5, 6], {"type": "add", "a": "$n"}, out="$all"),
            say("$n and $all"),
        ],
        {"n": 0},
    )
    assert run.answer == "3 and [6, 7]"
    assert calls(run) == ["0/body.0/0", "0/body.1/0", "1/else/0", "2/body.0/0", "2/body.1/0"]


def test_every_problem_is_listed_before_anything_runs(wb):
    broken = [{"type": "ad"}, {"type": "add", "a": "x"}, each([1], say("$m")), say("$n")]
    pattern = {"type": "if", "condition": when("matches_pattern", "a", value="("), "then": []}
    run = wb.execute([{"type": "add", "a": 1}, *broken, pattern])
    assert (run.status, calls(run)) == ("failed", [])
    for part in ("Step 2 (ad)", "an integer", "4.body.1 (say): $m", "5 (say): $n", "expression"):
        assert part in run.error


def test_a_failed_step_fails_the_plan(wb):
    run = wb.execute([{"type": "root", "n": -1}, say("fine")])
    assert (run.status, run.answer) == ("failed", None)
    assert "no root of -1" in run.error


def test_a_step_that_may_fail_leaves_no_older_value_behind(wb):
    failing = {"type": "root", "n": -1, "out": "$r", "on_error": "continue"}
    test = {"type": "if", "condition": when("bound", "r"), "then": say("$r"), "else": say("none")}
    run = wb.execute([failing, test], {"r": "old"})
    assert (run.answer, run.steps[0].ok) == ("none", False)


def test_an_endless_while_fails_at_its_bound(wb):
    run = wb.execute({"type": "while", "condition": when("empty", ""), "body": say(1)})
    assert run.status == "failed"
    assert "100 passes" in run.error


def test_on_error_does_not_swallow_the_step_limit(wb, workspace):
    (workspace / "workbench.yaml").write_text("limits: {max_steps: 5}")
    run = wb.execute([each(list(range(9)), say(1), parallel=True, on_error="continue"), say(2)])
    assert run.status == "failed"
    assert "5 steps" in run.error


def test_parallel_items_overlap_and_keep_their_order(wb, tools):
    meet = """
        import pathlib, time
        def tool(n: int) -> int:
            pathlib.Path(f"{n}.here").touch()
            while len(list(pathlib.Path().glob("*.here"))) < 2:
                time.sleep(0.01)
            return n
    """
    write_tool(tools, "meet", meet, permissions={"files": "write"})
    plan = each([2, 1], {"type": "meet", "n": "$n"}, parallel=True)
    assert wb.execute(plan).answer == [2, 1]


def test_a_failed_parallel_item_lets_the_others_finish(wb):
    run = wb.execute(each([4, -1, -2, 9], {"type": "root", "n": "$n"}, parallel=2))
    assert "no root of -1" in run.error
    assert len(calls(run)) == 4


def test_a_question_parks_through_on_error_and_parallel_and_repeats_nothing(wb, tools, workspace):
    mark = "def tool(n: int):\n    open('marks', 'a').write(str(n))\n"
    write_tool(tools, "mark", mark, permissions={"files": "write"})
    body = [{"type": "mark", "n": "$n"}, {"type": "ask", "value": "$n?", "on_error": "continue"}]
    run = wb.execute(each([1, 2], *body, parallel=True, on_error="continue"))
    assert (run.status, run.waiting.subject) == ("waiting", "1?")
    assert wb.resume(run.id, answer="a").waiting.subject == "2?"
    assert wb.resume(run.id, answer="b").answer == ["a", "b"]
    assert sorted((workspace / "work" / "marks").read_text()) == ["1", "2"]


def test_a_resumed_plan_is_not_checked_against_a_changed_catalog(wb, tools):
    run = wb.execute(
        [{"type": "add", "a": 1, "out": "n"}, {"type": "ask", "value": "?"}, say("$n")]
    )
    (tools / "add" / "tool.py").write_text("def tool(other: str):\n    return other\n")
    assert wb.resume(run.id, answer="go").answer == 2
