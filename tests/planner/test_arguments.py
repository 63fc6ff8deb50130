import pytest

from planner.arguments import check_arguments
from planner.errors import StepError

OPTIONAL_INTEGER = {"anyOf": [{"type": "integer"}, {"type": "null"}]}


def check(schema, args, required=("x",)):
    closed = {"type": "object", "additionalProperties": False, "$defs": {"n": {"type": "integer"}}}
    return check_arguments("t", {**closed, "properties": {"x": schema}, "required": required}, args)


@pytest.mark.parametrize(
    ("schema", "given", "passed"),
    [
        ({"type": "integer"}, "3", 3),
        ({"type": "integer"}, 3.0, 3),
        ({"type": "integer"}, "12345678901234567890", 12345678901234567890),
        ({"type": "number"}, "2.5", 2.5),
        ({"type": "number"}, 2, 2),
        ({"type": "boolean"}, "False", False),
        ({"type": "array", "items": {"type": "integer"}}, ["1", 2], [1, 2]),
        ({"anyOf": [{"type": "integer"}, {"type": "string"}]}, "3", "3"),
        ({"anyOf": [{"type": "integer"}, {"type": "number"}]}, 3.0, 3.0),
        (OPTIONAL_INTEGER, None, None),
        ({"$ref": "#/$defs/n"}, 1, 1),
    ],
)
def test_only_safe_coercions_are_made(schema, given, passed):
    assert repr(check(schema, {"x": given})["x"]) == repr(passed)


@pytest.mark.parametrize(
    ("schema", "given"),
    [
        ({"type": "integer"}, True),
        ({"type": "integer"}, 2.5),
        ({"type": "integer"}, "007"),
        ({"type": "integer"}, float("nan")),
        ({"type": "number"}, "1e999"),
        ({"type": "string"}, 3),
        ({"type": "string"}, None),
        ({"type": "boolean"}, 1),
        ({"enum": ["a"]}, "b"),
        ({"type": "integer", "minimum": 1}, 0),
        ({"type": "string", "pattern": "^a"}, "b"),
        ({"$ref": "#/$defs/n"}, "a"),
        ({"$ref": "#/$defs/missing"}, 1),
        (OPTIONAL_INTEGER, "a"),
    ],
)
def test_a_wrong_value_is_refused(schema, given):
    with pytest.raises(StepError, match="'x'"):
        check(schema, {"x": given})


def test_every_problem_is_named_with_the_signature():
    with pytest.raises(StepError, match=r"t\(x: integer\).*no 'xx'.*mean 'x'.*'x' is missing"):
        check({"type": "integer"}, {"xx": 1})


def test_a_name_matches_in_any_case_and_null_leaves_an_option_out():
    assert check({"type": "integer"}, {"X": 1}) == {"x": 1}
    assert check({"type": "integer"}, {"x": None}, required=()) == {}
