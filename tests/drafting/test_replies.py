import pytest

from workbench.drafting.autofix import fix_slips
from workbench.drafting.replies import ReplyError, fenced, read_files

CODE = "def tool() -> int:\n    return 1\n"
TEST = "from tool import tool\n\n\ndef test_one():\n    assert tool() == 1\n"


@pytest.mark.parametrize(
    "reply",
    [
        f"```python tool.py\n{CODE}```\n```python test_tool.py\n{TEST}```",
        f"### `test_tool.py`\n```python\n{TEST}```\n**tool.py**\n\n```python\n{CODE}```\nDone.",
        f"Here:\n```\n{CODE}```\nAnd tests:\n```py\n{TEST}```\n```bash\npytest\n```",
        f"<think>\n```python\ndef tool(): ...\n```\n</think>\n~~~\n{CODE}~~~\n~~~\n{TEST}~~~",
        f"```python one/tool.py\n{CODE}```\n```python\n{TEST}```".replace("\n", "\r\n"),
        f"<thinking>\n```\ndef tool(): ...\n```\n</thinking>\n```\n{CODE}```\n```\n{TEST}```",
        f"```py\n{CODE}```\n```py\n{TEST}```\nRun `test_tool.py`:\n```sh\npytest test_tool.py\n```",
        f"**tool.py**\n```python\n{CODE}```\n**Tests for tool.py**\n```python\n{TEST}```",
        f"tool.py\n```\n{CODE}```\n```\n{TEST}```\nUsing tool.py:\n```python\nprint(tool())\n```",
    ],
)
def test_files_are_read_however_they_are_labelled(reply):
    assert read_files(reply, False) == {"tool.py": CODE, "test_tool.py": TEST}


def test_backticks_within_a_file_survive():
    skill = "---\nname: x\n---\n```json\n{}\n```\nMore.\n"
    code = 'def tool():\n    return """\n```\n"""\n'
    assert read_files(f"```markdown Skill.md\n{skill}```", False) == {"Skill.md": skill}
    assert read_files(fenced("tool.py", code), False) == {"tool.py": code}


@pytest.mark.parametrize("example", ["Example:\n\n```\n", "## Example\n```\n", "**Use:**\n```\n"])
@pytest.mark.parametrize("ending", ["", "\nIt gives a number.\n"])
def test_a_bare_fence_within_a_skill_does_not_end_it(example, ending):
    skill = f'---\nname: x\n---\n{example}{{"path": "q3.csv"}}\n```\n{ending}'
    reply = f"```markdown\n{skill}```\n\n```\n{CODE}```\n"
    assert read_files(reply, False) == {"Skill.md": skill, "tool.py": CODE}


@pytest.mark.parametrize("between", ["\n```\n\n```\n", "```\ntool.py\n```\n", "\n```\n```\n"])
def test_a_bare_fence_after_a_skill_starts_another_file(between):
    skill = "---\nname: x\n---\nNotes.\n"
    reply = f"```markdown\n{skill}{between}{CODE}```\n"
    assert read_files(reply, False) == {"Skill.md": skill, "tool.py": CODE}


def test_a_sentence_may_name_a_helper_module():
    helper = "def half(n):\n    return n / 2\n"
    reply = (
        f"First, a small helper module, `units.py`:\n```python\n{helper}```\n"
        f"The tool itself is built on `units.py`:\n```python\n{CODE}```"
    )
    assert read_files(reply, False) == {"units.py": helper, "tool.py": CODE}


@pytest.mark.parametrize(
    ("reply", "truncated"),
    [(f"```python\n{CODE}", False), (CODE, True), (f"```\n{CODE}```\n```python\nfrom", True)],
)
def test_a_reply_that_is_cut_off_is_never_completed(reply, truncated):
    with pytest.raises(ReplyError, match="cut off"):
        read_files(reply, truncated)


@pytest.mark.parametrize("path", ["../evil.py", "/tmp/evil.py", "sub/../../evil.py"])
def test_a_path_outside_the_folder_is_not_a_file(path):
    reply = f"```python tool.py\n{CODE}```\n```python {path}\ndef evil(): ...\n```"
    assert read_files(reply, False) == {"tool.py": CODE}


def test_a_script_becomes_a_tool_and_its_tests():
    script = (
        "def root(n: Optional[int]):\n    return half(math.sqrt(n))\n\n"
        "# Try it\nprint(root(4))\nassert root(16) == 2\n"
    )
    requirements = "def half(n):\n    return n / 2\n\ndef root(n):\n    'Half the root.'\n"
    files = fix_slips({"tool.py": script}, {}, ["tool", "root"], requirements)
    names = {}
    exec(files["tool.py"], names)
    assert names["tool"](36) == 3
    assert "print" not in files["tool.py"]
    assert files["test_tool.py"] == (
        "from tool import root\n\n\ndef test_tool():\n    assert root(16) == 2\n"
    )


def test_sound_code_and_a_persons_own_main_block_are_left_alone():
    code = f'"""Doc."""\n\n{CODE}\n\nif __name__ == "__main__":\n    print(tool())\n'
    files = {"tool.py": code.replace("1", "2"), "test_tool.py": TEST}
    assert fix_slips(files, {"tool.py": code}, ["tool"], "") == files
