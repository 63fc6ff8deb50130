import pytest

from workbench.errors import InputError
from workbench.workspace.paths import Workspace
from workbench.workspace.settings.schema import Settings, load_settings


@pytest.fixture
def load(tmp_path):
    def load(text, encoding="utf-8"):
        (tmp_path / "workbench.yaml").write_bytes(text.encode(encoding))
        return load_settings(Workspace.at(tmp_path))

    return load


def test_no_file_an_empty_file_and_empty_sections_give_the_defaults(tmp_path, load):
    assert load_settings(Workspace.at(tmp_path)) == Settings()
    assert load("# nothing yet\n") == load("review:\n  # strict: true\nprofiles:\n") == Settings()


@pytest.mark.parametrize(
    "text",
    [
        "maxTools: 7\nreview: {strict: true, instructions: manual}\ngroupLimits: {web: 1}",
        "MAX-TOOLS: '7'\nReview:\n  Strict: yes\n  Instructions: Manual\nGroup Limits: {WEB: 1}",
        "```yaml\r\nmax_tools: 7\r\n\r\nreview:\r\n\tstrict: on\r\n\tinstructions: manual\r\n"
        "group_limits: {web: 1}\r\n```\r\n",
    ],
)
def test_spelling_and_encoding_do_not_matter(load, text):
    review = {"strict": True, "instructions": "manual"}
    assert load(text, "utf-16") == Settings(max_tools=7, review=review, group_limits={"web": 1})


def test_names_that_the_user_chose_stay_as_typed(load):
    settings = load(
        "profiles:\n  Night-Shift:\n    Instructions: 1.10\n    Tools: csv-total\n    Hooks:\n"
        "      Before-Run:\n        - Tool: note\n          Args: {Max-Rows: no, fooBar: 2}\n"
    )
    profile = settings.profiles["Night-Shift"]
    assert (profile.instructions, profile.tools) == ("1.10", ("csv-total",))
    assert profile.hooks.before_run[0].args == {"Max-Rows": "no", "fooBar": 2}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("review:\n\n  strikt: true", ":3: Unknown key 'review.strikt'. Did you mean 'strict'?"),
        ("review:\nstrict: true", ":2: Unknown key 'strict'. It belongs at review.strict."),
        (
            "profiles:\n  a:\n    tols: []",
            ":3: Unknown key 'profiles.a.tols'. Did you mean 'tools'",
        ),
        ("max_tools: 3\nmaxTools: 4", ":2: 'maxTools' and 'max_tools' are the same key."),
        ("\nmax_tools: many", ":2: 'max_tools' should be a valid integer"),
        ("review: strict", ":1: 'review' should hold `key: value` lines."),
        ("- a list", "The file should hold `key: value` lines."),
        ("group_priority: [mcp, webb]", "'group_priority.1' should be 'always'"),
        ("profiles: {a: {hooks: {after_run: [{args: {}}]}}}", "lacks the key 'tool'"),
        ("novelty: 1\nVersion: 2", ":2: These settings are version 2; this Workbench reads 1."),
    ],
)
def test_a_mistake_is_reported_with_its_line(load, text, message):
    with pytest.raises(InputError) as error:
        load(text)
    assert message in str(error.value)


def test_a_file_named_yml_is_not_ignored(tmp_path):
    (tmp_path / "workbench.yml").write_text("review: {strict: true}")
    with pytest.raises(InputError, match=r"Name it workbench\.yaml"):
        load_settings(Workspace.at(tmp_path))


def test_a_sandbox_switch_is_pointed_to_the_file_tools(load):
    with pytest.raises(InputError, match=r"yaml:1: .*bash are under 'files'"):
        load("capabilities:\n  sandbox: false\n")
