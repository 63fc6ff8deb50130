"""A guessed encoding, a stray tab and a formatter's damage are each named."""

import json

import pytest

from workbench.catalog.skill import spec_of
from workbench.catalog.spec import SkillError

START = "---\nname: t\ndescription: Sum it.\n"
RULE = "_" * 70


def read(text):
    return spec_of({"Skill.md": text.encode()}, "t")


def test_a_guessed_encoding_is_named_by_tools_and_check(cli, tools):
    (tools / "t").mkdir()
    text = "---\nname: t\ndescription: Odpowiadaj zwięźle.\n---\nWrite to the office in Łódź.\n"
    (tools / "t" / "Skill.md").write_bytes(text.encode("cp1250"))

    assert "Windows-1250" in cli("tools").out
    listed = {tool["name"]: tool for tool in json.loads(cli("--json", "tools").out)}
    assert listed["t"]["description"] == "Odpowiadaj zwięźle."
    assert "Windows-1250" in listed["t"]["notices"][0]
    assert "notices" not in listed["read"]
    checked = cli("check", "t")
    assert checked.status == 0
    assert "Windows-1250" in checked.out


def test_a_guess_at_the_plan_names_the_plan():
    plan = '[{"type": "say", "value": "Łódź"}]'.encode("cp1250")
    spec = spec_of({"Skill.md": f"{START}---\n".encode(), "plan.json": plan}, "t")
    assert [file for _, file, _, _ in spec.notices] == ["plan.json"]


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("---\nname: t\n\tdescription: Sum it.\n---\n", 3, "a tab"),
        ("---\n\tname: t\ndescription: Sum it.\n---\n", 2, "a tab"),
        (START + "permissions:\n\tfiles: read\n  network: true\n---\n", 5, "a tab"),
        (START + "permissions:\n  files: read\n\tnetwork: true\n---\n", 6, "a tab"),
        (START + "permissions:\n \tfiles: read\n---\n", 5, "a tab"),
        (START + "\t---\nBody", 4, "a tab"),
        ("---\n\n## name: t description: Sum it.\n\nBody", 3, "formatter.*heading"),
        ("---\n\nname: t\n\n## description: Sum it.\n\nBody\n\n---\n", 5, "formatter.*heading"),
        ("\\" + START + "\\---\nBody", 1, "formatter.*escaped"),
        ("---\nname: t description: Sum it.\n---\nBody", 2, "formatter.*joined"),
        (START + "and more words.\n---\nBody", 4, "formatter wraps"),
        (START + "keywords:\n\n* a\n* b\n---\nBody", 6, r"Markdown `\*`"),
        (START + "permissions:\n&#x20; files: read\n---\nBody", 5, "Markdown `&#x20;`"),
        (START + "permissions:\n\tnetwrok: true\n---\nBody", 5, "Unknown key"),
    ],
)
def test_a_damaged_header_names_the_real_cause(text, line, cause):
    with pytest.raises(SkillError, match=f"^Skill.md:{line}: .*{cause}"):
        read(text)


@pytest.mark.parametrize(
    "text",
    [
        f"{RULE}\n\n## name: t description: Sum it. permissions: files: read\n\nBody",
        "***\n\nname: t\ndescription: Sum it.\n--------------------\n\nBody",
        "--- name: t description: Sum it. ---\nBody",
    ],
)
def test_a_header_that_became_plain_markdown_loads_with_a_notice(text):
    spec = read(text)
    assert spec.body == text
    assert "formatter" in spec.notices[0][0]


def test_plain_markdown_that_starts_with_a_rule_has_no_notice():
    assert read("***\n\n## Notes\n\nGive a name: any will do.").notices == ()
