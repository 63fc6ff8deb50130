import json
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from planner.errors import PlanError
from planner.messages import Reply
from planner.replies import MAX_CHARACTERS, find_json, read_reply


def parse_reply(text, truncated=False):
    return read_reply(Reply(text, truncated=truncated), (), ())


WRAPPINGS = [
    "@",
    "```json\n@\n```",
    "\ufeff```\r\n@\r\n```\r\n",
    "Sure [1], I'll use {braces} and `code`:\n@\nDone [really].",
    '<think>{"type":"wrong"}</think>@',
    '<THINK>{"type": "half</THINK>\n```json\n@\n```',
    'no opening tag {"type":"wrong"} {"type": oops</think>@',
    'Unlike {"type":"wrong"}, this:\n```json\n@\n```',
    "@\nTo repeat:\n@",
]
AWKWARD = ["```", "```json", "<think>", "</think>", '"', "{", "}", "]", "\\", "\n", "é", "x"]
TEXT = st.lists(st.sampled_from(AWKWARD), max_size=8).map("".join)
PLANS = st.lists(TEXT.map(lambda text: {"type": "say", "value": text}), min_size=1, max_size=3)
seeded = settings(derandomize=True, deadline=None, database=None)


@seeded
@given(PLANS, st.sampled_from(WRAPPINGS), st.sampled_from([None, 2]), st.booleans())
def test_the_same_steps_come_out_of_any_wrapping(steps, wrapping, indent, as_object):
    text = json.dumps({"plan": steps} if as_object else steps, indent=indent)
    assert parse_reply(wrapping.replace("@", text)).source == steps


@settings(seeded, max_examples=40)
@given(PLANS, st.sampled_from(["", "Here:\n```json\n"]), st.booleans())
def test_no_part_of_a_cut_off_reply_runs(steps, before, as_object):
    text = json.dumps({"plan": steps} if as_object else steps)
    for end in range(text.index("{") + 1, len(text)):
        with pytest.raises(PlanError):
            parse_reply(before + text[:end])


@seeded
@given(st.lists(st.sampled_from([*AWKWARD, "[", '"type"', '"if"', ":", ",", "1"])).map("".join))
def test_noise_gives_steps_or_a_plan_error(text):
    with suppress(PlanError):
        assert parse_reply(text).steps


@pytest.mark.parametrize(
    ("reply", "complaint"),
    [
        ('{"type":"archive","paths":["a.txt","b.txt"', "stops before its end"),
        ('[{"type":"a",}, {"type":"b"}]', "not valid"),
        ("{'type': 'a'}", "not valid"),
        ('{"type":"a"}\nor\n{"type":"b"}', "several"),
        ('Here it is: {"type":"a"}', "share a line"),
        ('See: [{"type":"a",},\n{"type":"b"}\n]', "not valid"),
        ('{"type":"a","type":"b"}', "two values"),
        ('{"type":"a","n":NaN}', "finite"),
        ('<think>{"type":"a"}', "empty"),
        ('{"tool":"a"}', 'needs a "type"'),
        pytest.param('{"a":' * 100_000, "nested", id="deep"),
        pytest.param('\n{"x' * 100_000 + "</think>", "not valid", id="false starts"),
        pytest.param(" " * (MAX_CHARACTERS + 1), "characters", id="long"),
    ],
)
def test_a_bad_reply_says_what_is_wrong(reply, complaint):
    with pytest.raises(PlanError, match=complaint):
        parse_reply(reply)


@pytest.mark.parametrize(
    "text",
    [
        "The answer is 4.",
        'I could send {"type":"write","path":"a.txt","content":""} but I will not.',
        'Put this in it:\n```python\n{"type": "write"}\nx = {a: 1,}\n```\nThat is all.',
        '{"total": 4}',
        "[1] is a note, and so is\n[2]. " + "[x" * 5000,
    ],
)
def test_prose_is_the_answer_and_nothing_in_it_runs(text):
    assert parse_reply(f"<think>Hm.</think>{text}").source == [{"type": "say", "value": text}]


def test_calls_that_a_server_left_in_the_text_are_steps():
    calls = (json.dumps({"name": name, "arguments": {"n": 1}}) for name in "ab")
    text = "\n".join(f"<tool_call>{call}</tool_call>" for call in calls)
    assert parse_reply(text).source == [{"type": name, "args": {"n": 1}} for name in "ab"]


def test_prose_that_was_cut_off_is_no_answer():
    with pytest.raises(PlanError, match="cut off"):
        parse_reply("The answer is", truncated=True)


@pytest.mark.parametrize(
    ("reply", "value"),
    [
        ('See [1]: {"a": 1}', {"a": 1}),
        ("It is [1, 2].", [1, 2]),
        ('By [1]: [{"a": 1}]', [{"a": 1}]),
        ("```json\n42\n```", 42),
        ("<think>[1]</think> true", True),
        ('"see [1]"', "see [1]"),
    ],
)
def test_any_json_is_found(reply, value):
    assert find_json(reply) == value


CALL = '{"name": "read", "arguments": {"path": "a"}}'


@pytest.mark.parametrize(
    "text",
    [
        f"[TOOL_CALLS][{CALL}]",
        f"<|python_tag|>{CALL.replace('arguments', 'parameters')}<|eom_id|>",
        CALL.replace("arguments", "input"),
        f"Reading.\n```tool_call\n{CALL}\n```",
        f"```javascript\n{CALL}\n```",
        json.dumps({"id": "1", "name": "read", "arguments": '{"path": "a"}'}),
    ],
)
def test_a_call_in_another_models_markup_is_a_step(text):
    assert parse_reply(text).source == [{"type": "read", "args": {"path": "a"}}]


@pytest.mark.parametrize(
    "text", ['<function=read>{"path": "a"}</function>', 'Let me read: {"type": "read"}.']
)
def test_a_call_that_cannot_run_is_never_taken_for_the_answer(text):
    with pytest.raises(PlanError):
        parse_reply(text)


@pytest.mark.parametrize("text", ["It is 5. The tag </think> ends thought.", "It is:\n{'a': 1}"])
def test_an_answer_may_hold_tags_and_code(text):
    assert parse_reply(text).source == [{"type": "say", "value": text}]
