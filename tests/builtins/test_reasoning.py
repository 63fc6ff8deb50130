"""deep_think and `workbench think`."""

import itertools
import threading

import pytest

from tests.support.model_server import Refusal, text_of
from workbench import ToolError


def thinker(model, confidences, develop=lambda prompt: None):
    confidences, names = iter(confidences), itertools.count(1)

    def respond(request):
        prompt = text_of(request)
        if "Propose" in prompt:
            return {"approaches": [{"name": f"way-{next(names)}", "idea": "i"} for _ in range(3)]}
        if "Work this one" in prompt:
            parts = ("plan", "execution", "observation", "reflection")
            return develop(prompt) or dict.fromkeys(parts, "text")
        confidence = next(confidences)
        return {
            "scores": [2, 9, 5][: prompt.count("\nApproach ")],
            "reflection": f"lesson {confidence}",
            "solution": f"solution {confidence}",
            "confidence": confidence,
        }

    model.respond = respond


def test_an_iteration_takes_n_plus_2_calls_and_the_beam_feeds_the_next(wb, model):
    together = threading.Barrier(3, timeout=60)
    thinker(model, [0.6, 0.4], develop=lambda _: together.wait() and None)
    thought = wb.call("deep_think", {"task": "Pick a cache", "max_iterations": 2})
    assert len(model.requests) == 2 * (3 + 2)
    second_branching = model.prompt(5)
    assert [f"way-{n}" in second_branching for n in (1, 2, 3)] == [False, True, True]
    assert "lesson 0.6" in second_branching
    assert (thought["solution"], thought["confidence"]) == ("solution 0.6", 0.6)


def test_high_confidence_stops_early_and_the_command_prints_the_report(cli, model):
    thinker(model, [0.9])
    report = cli("think", "Pick a cache", "--num-branches", 2).out
    assert len(model.requests) == 2 + 2
    for part in ("way-2 (9/10)", "lesson 0.9", "confidence 90%", "solution 0.9"):
        assert part in report


def test_an_empty_task_is_bad_usage_of_the_command(cli):
    assert cli("think", " ").status == 2


def test_the_model_is_held_to_the_number_of_branches_but_fewer_will_do(wb, model):
    thinker(model, [0.9])
    wb.call("deep_think", {"task": "Pick a cache", "num_branches": 5})
    schema = model.requests[0]["response_format"]["json_schema"]["schema"]
    assert schema["properties"]["approaches"]["minItems"] == 5
    assert len(model.requests) == 3 + 2


def test_a_failed_branch_is_reported_and_spoils_no_other(wb, model):
    thinker(model, [0.9], develop=lambda prompt: "way-1" in prompt and Refusal(401))
    [iteration] = wb.call("deep_think", {"task": "Pick a cache"})["iterations"]
    assert {each["name"]: each["score"] for each in iteration["approaches"]} == {
        "way-1": None,
        "way-2": 2,
        "way-3": 9,
    }


@pytest.mark.parametrize("wrong", [{"max_iterations": 6}, {"num_branches": 1}, {"beam_width": 4}])
def test_the_limits_hold(wb, wrong):
    with pytest.raises(ToolError, match=next(iter(wrong))):
        wb.call("deep_think", {"task": "t", **wrong})


def test_the_reasoning_profile_offers_and_encourages_it(wb, model):
    model.script({"type": "say", "value": "x"})
    wb.run("Redis or not?", profile="reasoning")
    assert "call deep_think first" in model.prompt()
    assert "deep_think(" in model.prompt()
