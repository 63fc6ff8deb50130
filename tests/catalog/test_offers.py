"""Which of the real built-ins an everyday goal is offered. The labels are model-labelled."""

import pytest

ALWAYS = {"create-tool", "request_tools"}
NEEDS = {
    "Sum the amount column in q3.csv": "read",
    "What do a.txt and NOTES.TXT say?": "read",
    "Put the totals in summary.json": "write",
    "Change the port in config.yaml to 8080": "read edit",
    "Append a line with today's date to log.txt": "read edit",
    "What files do I have?": "ls",
    "Find all the CSV files": "glob",
    "Which files mention the word invoice?": "grep",
    "Run analyse.py and tell me what it prints": "bash",
    "What is on the front page of example.com?": "web_fetch",
    "Research note-taking apps and save a report to apps.md": "web_search web_fetch write",
    "Remember that I prefer metric units": "memory_append",
    "What did I tell you about my diet last time?": "memory_list memory_read",
    "What's left on my to-do list?": "todo_read",
    "Make a plan for the office move and carry it out": "plan_create plan_execute",
    "Start a background job to crunch the numbers": "spawn_agent get_task_result",
    "csv-total keeps failing on empty cells": "self_improve",
}
NO_NEED = (
    "How much did order A-100 cost?",
    "Add a new customer in Berlin",
    "Cancel my booking for Friday",
    "Send the invoice to ada.lee@example.com",
    "Replace the blue shirt in order 7 with a red one",
    "How much would I save by paying yearly?",
    "Get the result of the last match",
)


@pytest.fixture(params=["words", pytest.param("meaning", marks=pytest.mark.hub)])
def offered(request, wb, monkeypatch):
    if request.param == "meaning":
        monkeypatch.delenv("WORKBENCH_EMBEDDING_MODEL")
    return lambda goal: {tool.name for tool in wb.parts.tool_search.offer(goal)} - ALWAYS


def test_a_goal_is_offered_the_built_ins_that_it_needs(offered):
    missed = {goal: set(needs.split()) - offered(goal) for goal, needs in NEEDS.items()}
    assert {goal: names for goal, names in missed.items() if names} == {}


def test_a_goal_for_other_tools_is_offered_no_built_in(offered):
    assert {goal: names for goal in NO_NEED if (names := offered(goal))} == {}
