import pytest

from workbench.errors import InputError
from workbench.workspace.formats.yaml import load_document


def load_yaml(text):
    return load_document(text, "YAML").data


BOMB = "a0: &a0 [x, x]\n" + "".join(
    f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 30)
)
TOWER = "a0: &a0 []\n" + "".join(f"a{n}: &a{n} [[[*a{n - 1}]]]\n" for n in range(1, 50))


def test_scalars_mean_what_people_expect():
    text = "a: [no, 010, 12:30, 2025-01-02, 3, 1.5, TRUE, ~, '3', “x”]\n1: b"
    values = ["no", "010", "12:30", "2025-01-02", 3, 1.5, True, None, "3", "x"]
    assert load_yaml(text) == {"a": values, "1": "b"}


def test_fences_tabs_anchors_and_merges_are_read():
    text = "```yaml\n---\na: &base\n\tx: 1\n\ty: 1\nb:\n\t<<: *base\n\ty:\u00a02\n---\n```"
    assert load_yaml(text) == {"a": {"x": 1, "y": 1}, "b": {"x": 1, "y": 2}}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a: 1\na: 2", "YAML:2: The key 'a' is already given on line 1"),
        ("a: 1\nb: [x\nc: 3\nd: 4", "YAML:2: This is not valid YAML"),
        ("a: 1\n---\nb: 2", "second YAML document"),
        ("a: !!python/object:os.system x", "tag .* is not supported"),
        ("a: &loop [*loop]", "names nothing that is complete"),
        ("a: {{goal}}", "in quotes"),
        ("a: 1\nb: \x1b[0m", "YAML:2: .*control character"),
        ("[" * 200_000, "limit of 100 levels"),
        (BOMB, "aliases expanded"),
        (TOWER, "limit of 100 levels"),
        (f"a: &a {'x' * 100_000}\nb: [{'*a, ' * 100}]", "aliases expanded"),
    ],
    ids=range(11),
)
def test_what_cannot_be_read_names_the_cause(text, cause):
    with pytest.raises(InputError, match=cause):
        load_yaml(text)


def test_a_tab_among_spaces_is_named_when_it_breaks_the_text():
    with pytest.raises(InputError, match="Line 2 is indented with a tab"):
        load_yaml("top:\n\tfirst: 1\n  second: 2\n")


def test_an_anchor_may_be_given_again():
    assert load_yaml("a: &x 1\nb: &x 2\nc: *x") == {"a": 1, "b": 2, "c": 2}
