import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from planner.errors import StepError
from planner.references import as_text, references, resolve

VARIABLES = {"order": {"sku": "K-2", "n": 3, "content-type": "a"}, "rows": [4, 5], "name": "q3"}
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text() | st.just("$name"),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=8,
)
seeded = settings(derandomize=True, deadline=None, database=None)


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("$order.n", 3),
        ("$rows", [4, 5]),
        ("$rows.0", 4),
        ("$rows[1]", 5),
        ("$rows.-1", 5),
        ("$order.content-type", "a"),
        ({"a": [{"b": "$order.n"}]}, {"a": [{"b": 3}]}),
        ({"$name": 1}, {"$name": 1}),
        ("$order.n of $order.sku.", "3 of K-2."),
        ("rows: $rows", "rows: [4, 5]"),
        ("$5", "$5"),
        ("$5 in $HOME, $$ and ${PATH} for $names", "$5 in $HOME, $$ and ${PATH} for $names"),
        ("costs $$order.n", "costs $3"),
        ("out/$name.csv", "out/q3.csv"),
        ("${name}.csv", "q3.csv"),
        ("a $order.n-inch nail", "a 3-inch nail"),
        ("\\$HOME", "$HOME"),
        ("echo \\$name \\$HOME", "echo $name \\$HOME"),
    ],
)
def test_a_reference_resolves(written, meant):
    assert resolve(written, VARIABLES, VARIABLES) == meant


@pytest.mark.parametrize(
    ("written", "complaint"),
    [
        ("$order.skus", "Did you mean 'sku'"),
        ("it is $order.price", "no field 'price'"),
        ("$rows.2", "list of 2"),
        ("$name.csv", r"write \$\{name\}.csv"),
        ("so $later", "has no value"),
    ],
)
def test_a_reference_to_nothing_fails(written, complaint):
    with pytest.raises(StepError, match=complaint):
        resolve(written, VARIABLES, {*VARIABLES, "later"})


@seeded
@given(JSON)
def test_a_result_passes_whole_and_is_never_scanned(value):
    variables = {"x": value, "name": "scanned"}
    assert resolve({"k": ["$x"]}, variables, variables) == {"k": [value]}
    assert resolve("<$x>", variables, variables) == f"<{as_text(value)}>"


@seeded
@given(st.text("$\\{}.[]-ab0 "))
def test_text_with_no_bound_name_stays_as_typed(text):
    assert resolve(f"{text} ", {"x": 1}, {"x"}) == f"{text} "


@seeded
@given(st.lists(st.sampled_from(["$", "\\", "{", "}", ".", "a", "b", "0", " ", "-"])).map("".join))
def test_the_check_sees_every_variable_that_is_read(text):
    everything = {"a": {"a": [1], "b": "x"}, "b": 2}

    def outcome(variables):
        try:
            return resolve(text, variables, everything)
        except StepError as error:
            return str(error)

    seen = set(references(text, everything))
    assert outcome({k: v for k, v in everything.items() if k in seen}) == outcome(everything)
