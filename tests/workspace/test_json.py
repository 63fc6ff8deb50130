import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from workbench.errors import InputError
from workbench.workspace.formats.json import load_json

VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text(), inner, max_size=4),
    max_leaves=10,
)


@pytest.mark.parametrize(
    "text",
    [
        '\n\n```json\n{"a": ["x // y, ]", true]}\n```\n',
        '{"a": ["x // y, ]", true,], /* why */\n} // done',
        "{'a': ['x // y, ]', True]}",
        "{“a”:\u00a0[“x // y, ]”, true]}",
        '# note\n{a: ["x // y, ]", TRUE]}',
    ],
)
def test_loose_json_reads_as_the_clean_file(text):
    assert load_json(text, "p.json") == {"a": ["x // y, ]", True]}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"paths":\n["a.txt","b.txt"', "p.json:2: The JSON ends too early"),
        ('```\n{"a": 1\n"b": 2}\n```', "p.json:3: This is not valid JSON"),
        ('{"a": 1, "a": 2}', "'a' appears twice"),
        ("{}\n{}", "Keep one JSON value"),
        ("[NaN]", "NaN is not a JSON number"),
        ("[1e999]", "not a JSON number"),
        ("9" * 5000, "too many digits"),
        (" \n", "empty"),
        ("[" * 500_000, "limit of 100 levels"),
    ],
    ids=range(9),
)
def test_what_cannot_be_read_names_the_cause(text, cause):
    with pytest.raises(InputError, match=cause):
        load_json(text, "p.json")


@settings(derandomize=True, deadline=None, database=None)
@given(VALUES)
def test_repair_never_changes_a_value(value):
    assert load_json(f"[{json.dumps(value, ensure_ascii=False)},] // end", "p.json") == [value]
