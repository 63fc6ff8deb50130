import json
import shutil
from pathlib import Path

import pytest

from planner.guided.words import literals, mentions, order_in, stems
from tests.benchmarks.shop import is_solved
from tests.support import write_tool

AIRLINE = Path(__file__).parents[1] / "benchmarks" / "airline" / "tools"


@pytest.fixture(autouse=True)
def live(workspace, model, monkeypatch):
    settings = "models:\n  small: {model: openai/scripted, guided: true}\n"
    (workspace / "workbench.yaml").write_text(settings)
    monkeypatch.setenv("WORKBENCH_MODEL", "small")
    return shutil.copytree(AIRLINE, workspace / "src" / "tools", dirs_exist_ok=True)


def call(name, **arguments):
    return {"name": name, "arguments": arguments}


def offered(request):
    return json.dumps(request["response_format"])


def made(run):
    return [step.type for step in run.steps if step.type != "say"]


def test_the_values_in_a_goal_are_found_with_the_word_before_them():
    goal = 'Is ticket number T-4 for "big day" in New York over 1,200.5? See notes/a.txt.'
    assert list(literals(goal)) == [
        ("ticket", "code", "T-4"),
        ("for", "code", "big day"),
        ("in", "name", "New York"),
        ("over", "number", "1,200.5"),
        ("See", "code", "notes/a.txt"),
    ]


def test_a_value_is_mentioned_only_as_a_whole_token():
    assert mentions("It is $1,200.00.", "1200")
    assert not any(mentions(text, "12") for text in ("120", "1.12", "12.5", "T-12"))


def test_named_values_are_followed_and_the_answer_is_one_of_the_results(wb, model):
    model.script("Passenger P204 of booking QX71P is Belgian, I believe.")
    run = wb.run("What nationality has the traveller on booking QX71P?")
    assert (run.answer, made(run)) == ("Belgian", ["find-booking", "passenger-details"])


def test_a_failed_call_is_not_offered_again(wb, model):
    model.script(call("seat-count", model="FNC"), "189 seats.")
    run = wb.run("How many seats has flight NV455?")
    assert [step.ok for step in run.steps] == [True, False, True, True]
    assert run.answer == 189


def test_an_invented_argument_is_never_passed(wb, model):
    model.script(call("seat-count", model="A380"), "I do not know.")
    assert "seat-count" not in made(wb.run("How many seats has flight NV455?"))
    assert "B738" in offered(model.requests[0])


def test_a_number_in_the_goal_is_used_before_the_answer(wb, model):
    model.script(call("product", x=5, y=28))
    assert wb.run("What is the fee for 5 bags on flight NV882?").answer == 140


def test_the_models_own_arithmetic_is_done_again_by_a_tool(wb, model):
    model.script("That makes 150.", call("product", x=3, y=47))
    assert wb.run("What fee is due on booking HB26T?").answer == 141


def test_several_candidates_are_narrowed_to_one(wb, model):
    model.script("It flies to KEF in 185 minutes.", {"answer": "185"})
    assert wb.run("How many minutes is flight NV310?").answer == 185


def test_a_goal_whose_calls_all_fail_fails(wb, model):
    model.respond = lambda request: "It has 300."
    run = wb.run("How many minutes is flight ZZ1?")
    assert run.status == "failed"
    assert "unknown flight: ZZ1" in run.error


def test_a_tool_that_changes_things_runs_only_if_the_model_chooses_it(wb, model, live):
    code = "def tool(flight: str) -> str:\n    return 'cancelled'\n"
    write_tool(live, "cancel-flight", code, permissions={"files": "write"})
    model.script("Aircraft E195.")
    assert "cancel-flight" not in made(wb.run("Which aircraft is on booking QX71P?"))
    model.script(call("cancel-flight", flight="NV310"))
    run = wb.run("Cancel flight NV310.")
    assert (run.answer, made(run)[-1]) == ("cancelled", "cancel-flight")


def test_only_a_bare_order_is_answered_by_its_tool():
    assert order_in('Please write "salt and pepper" to a.txt.') == stems("write")
    assert not order_in("Read a.txt and count its lines")
    assert not order_in("Read a.txt. Who signed it?")


def test_the_items_of_a_list_are_not_narrowed_to_one(wb, model, live):
    code = "def tool(flight: str) -> list:\n    return ['soup', 'pasta']\n"
    write_tool(live, "meals", code, description="The meals on a flight.")
    model.script("There is soup, then pasta.")
    assert wb.run("Which meals has flight NV310?").answer == "There is soup, then pasta."


def test_a_goal_that_needs_no_tool_is_answered_as_it_is(wb, model):
    model.script("Hello, $answer!")
    run = wb.run("Say hello.")
    assert (run.answer, made(run)) == ("Hello, $answer!", [])


def test_the_benchmark_counts_one_stated_answer_only():
    number, text = {"goal": "3 of T-1?", "answer": "1200"}, {"goal": "Who?", "answer": "Ann"}
    assert is_solved("3 of T-1 cost 1,200.00.", number, set())
    assert not any(is_solved(r, number, set()) for r in ("12000", "1200.5", "1200 or 400", None))
    assert is_solved("It is Ann.", text, {"Ann", "Bo"})
    assert not is_solved("Ann, Bo", text, {"Ann", "Bo"})


def test_the_model_may_always_decline_a_call_that_changes_things(wb, model, live):
    shutil.rmtree(live)
    code = "def tool(flight: str) -> str:\n    return 'cancelled'\n"
    write_tool(live, "cancel-flight", code, permissions={"files": "write"})
    model.script(call("none"), "I cannot tell.")
    assert made(wb.run("Is flight NV310 late?")) == []
    assert '"none"' in offered(model.requests[0])


def test_words_in_lower_case_can_be_values_and_null_is_a_miss(wb, model, live):
    code = "def tool(fruit: str):\n    return {'figs': 4, 'plums': 9}.get(fruit)\n"
    write_tool(live, "crates", code, description="Crates of a fruit.")
    model.script(call("crates", fruit="ripe"), call("crates", fruit="figs"), "4 figs, 9 plums.")
    run = wb.run("How many ripe crates of figs and plums?")
    assert [step.value for step in run.steps] == [None, 4, 9, "4 figs, 9 plums."]


def test_when_the_wording_names_no_tool_the_model_chooses_by_the_results(wb, model):
    model.script(call("bag-fee", flight="NV310"), "It goes to KEF.")
    run = wb.run("Where does NV310 go?")
    assert (run.answer, made(run)) == ("KEF", ["bag-fee", "flight-info"])


def test_a_failed_lookup_at_the_end_of_a_chain_is_not_answered_around(wb, model, live):
    (live / "bag-fee" / "tool.py").write_text("def tool(flight: str):\n    raise OSError('down')\n")
    model.respond = lambda request: "The fee is 2."
    run = wb.run("What is the fee on booking QX71P?")
    assert run.status == "failed"
    assert "down" in run.error
