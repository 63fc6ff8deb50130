import pytest
from skills_ref import read_properties, validate

from tests.support import git, write_tool
from tests.support.command import Command
from workbench import Workbench
from workbench.catalog.snapshots import digest_of
from workbench.errors import ToolError
from workbench.proposals.importer import GitSource


@pytest.fixture
def other(tmp_path):
    """The command, in a second workspace."""
    Workbench.init(tmp_path / "other").close()
    return Command(tmp_path / "other")


def write_skill(parent, name, header="", files=None):
    folder = parent / name
    text = f"---\nname: {name}\ndescription: All about {name}.\n{header}---\nSee the references.\n"
    for file, content in {"SKILL.md": text, **(files or {})}.items():
        (folder / file).parent.mkdir(parents=True, exist_ok=True)
        (folder / file).write_text(content)
    return folder


def states(outcome):
    return {each["name"]: each["state"] for each in outcome.json}


def test_an_import_waits_for_review_and_its_references_are_then_read_on_demand(
    cli, wb, model, tmp_path
):
    files = {"references/forms.md": "Use form 27B.", "scripts/fill.py": "import pypdf\n"}
    imported = cli("import", write_skill(tmp_path, "pdf-forms", files=files), "--json")

    assert (imported.status, imported.json[0]["origin"]["kind"]) == (0, "import")
    with pytest.raises(ToolError, match="waits for review"):
        wb.call("pdf-forms")

    wb.promote("pdf-forms")
    read = {"type": "pdf-forms", "file": "references/forms.md", "out": "$text"}
    model.script([read, {"type": "say", "value": "$text"}])

    assert wb.run("Which of the pdf forms do I use?").answer == "Use form 27B."
    assert "references/forms.md" in model.prompt()
    assert "27B" not in model.prompt()
    assert wb.call("pdf-forms", {"file": "scripts/fill.py"}) == "import pypdf\n"


def test_one_bad_skill_spoils_no_other(cli, wb, tmp_path):
    skills = tmp_path / "skills"
    write_skill(skills / ".claude/skills", "hidden")
    write_skill(skills, "bad-header", "timeout: soon\n")
    write_skill(skills, "create-tool")
    write_skill(skills, "good")
    write_skill(skills / "more", "Good")
    (skills / "alias").symlink_to("good")
    (write_skill(skills, "leaky") / "link").symlink_to(tmp_path / "elsewhere")

    imported = cli("import", skills, "--json")

    assert imported.status == 1
    assert states(imported) == {
        **dict.fromkeys(["hidden", "good"], "passed"),
        **dict.fromkeys(["bad-header", "leaky"], "failed"),
        **dict.fromkeys(["create-tool", "Good"], "refused"),
    }
    assert [tool for tool in wb.tools() if tool.source == "workspace"] == []


def test_importing_again_changes_nothing_unasked(cli, wb, tmp_path):
    skill = write_skill(tmp_path, "notes")
    cli("import", skill)
    (skill / "more.md").write_text("More.")

    assert "--replace" in cli("import", skill).out
    assert cli("import", skill, "--replace").status == 0
    wb.promote("notes")
    assert states(cli("import", skill / "SKILL.md", "--json")) == {"notes": "live"}
    assert wb.staged() == []


def test_the_packages_of_an_import_wait_for_a_person(cli, tmp_path):
    tests = "from tool import tool\n\n\ndef test_one():\n    assert tool() == 1\n"
    code = "def tool() -> int:\n    return 1\n"
    folder = write_tool(tmp_path, "one", code, tests=tests, dependencies=["six"])

    assert cli("import", folder).status == 3


def test_a_git_url_with_a_ref_a_folder_or_a_choice(cli, tmp_path):
    repository = tmp_path / "collection"
    write_skill(repository / "skills", "alpha")
    git(repository, "init", "-q")
    git(repository, "add", ".")
    git(repository, "commit", "-qm", "One")
    git(repository, "tag", "v1")
    write_skill(repository / "skills", "beta")
    (repository / "skills/private").symlink_to(write_skill(tmp_path, "private"))
    git(repository, "add", ".")
    git(repository, "commit", "-qm", "Two")
    url = repository.as_uri()

    [first] = cli("import", url, "--ref", "v1", "--json").json

    commit = git(repository, "rev-parse", "v1")[:12]
    assert first["origin"]["reason"] == f"Imported from {url}#skills/alpha at {commit}"
    assert list(states(cli("import", f"{url}#skills/beta", "--json"))) == ["beta"]
    assert list(states(cli("import", url, "--only", "beta", "--json"))) == ["beta"]
    assert states(cli("import", url, "--json"))["private"] == "refused"
    for bad in ([f"{url}-missing"], [url, "--ref", "v9"], [f"{url}#.."], [url, "--only", "x"]):
        assert cli("import", *bad).status == 2


def test_the_address_of_a_folders_page_is_understood_and_shown_without_its_password():
    remote = GitSource.parse("https://me:pw@git.example/org/repo/tree/main/skills/pdf")

    assert (remote.ref, remote.folder) == ("main", "skills/pdf")
    assert remote.display_url == "https://git.example/org/repo"


def round_trip(cli, other, name, tmp_path):
    exported = cli("export", name, tmp_path / "out", "--json").json
    folder = tmp_path / "out" / exported["folder"].rpartition("/")[2]
    assert validate(folder) == []
    [imported] = other("import", folder, "--json").json
    return exported, imported


@pytest.mark.parametrize("kind", ["python", "instruction", "prompt", "plan"])
def test_every_type_exports_validly_and_comes_back_the_same(cli, other, tmp_path, kind):
    cli("new", "My_Tool", "--type", kind)

    exported, imported = round_trip(cli, other, "my-tool", tmp_path)

    assert (imported["name"], imported["digest"]) == ("My_Tool", exported["digest"])
    assert (imported["type"], imported["state"]) == (kind, "passed")


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("Skill.md", '---\ndescription: Split on --- lines: #1 "a" \\ é\n---\nBody\n---\nMore'),
        (
            "Skill.md",
            "\ufeff---\r\nDescription: >-\r\n  Folded\r\n  text\r\n---\r\n\r\nBody\r\n\r\n",
        ),
        ("skill.md", "# Title\n\nPlain Markdown, with no header.\n"),
        ("Skill.md", "| name | odd |\n|---|---|\n| description | A table |\n\nBody\n"),
        ("Skill.md", f"---\ndescription: {'long ' * 500}\npinned: true\n---\nBody\n"),
        ("SKILL.md", "---\nname: odd\ndescription: x\nallowed-tools: [Read, Bash]\n---\nBody\n"),
        ("SKILL.md", "---\nname: odd\ndescription: x\nmetadata: {v: 1.10, a: {b: c}}\n---\nBody\n"),
        ("SKILL.md", "---\nname: odd\ndescription: Use for: x\nauthor: me\n---\nBody\n"),
        ("SKILL.md", "---\nname: odd\ndescription: |\n  Two\n  lines\nlicense: MIT\n---\nBody\n"),
    ],
)
def test_a_hand_written_file_comes_back_byte_for_byte(cli, other, workspace, tmp_path, file, text):
    (folder := workspace / "src/tools/odd").mkdir()
    (folder / file).write_bytes(text.encode())
    (folder / "logo.bin").write_bytes(bytes(range(256)))

    exported, imported = round_trip(cli, other, "odd", tmp_path)

    assert imported["digest"] == exported["digest"] == digest_of(folder)
    shown = read_properties(tmp_path / "out/odd").description
    assert imported["description"].startswith(shown.removesuffix(" ..."))


def test_a_file_in_another_encoding_comes_back_as_the_same_tool(cli, other, workspace, tmp_path):
    (folder := workspace / "src/tools/wide").mkdir()
    text = "---\ndescription: Café\npermissions: {files: read}\n---\nBody\n"
    (folder / "Skill.md").write_bytes(text.encode("utf-16"))

    _, imported = round_trip(cli, other, "wide", tmp_path)

    assert (imported["description"], imported["permissions"]) == ("Café", ["files: read"])


def test_edits_to_an_export_are_kept_along_with_the_hidden_header(cli, other, workspace, tmp_path):
    write_tool(workspace / "src/tools", "sum-up", type="prompt", body="Summarise.")
    cli("export", "sum-up", tmp_path)
    skill = tmp_path / "sum-up/SKILL.md"
    text = skill.read_text().replace("The sum-up tool.", "Shortens text.", 1)
    skill.write_text(text.replace("Summarise.", "Summarise in French."))

    other("import", skill)
    other("promote", "sum-up")

    with Workbench(tmp_path / "other", watch=False) as second:
        spec = second.parts.catalog.get("sum-up").spec
    assert (spec.type, spec.description) == ("prompt", "Shortens text.")
    assert spec.body == "Summarise in French."

    skill.write_text(text.replace('workbench-format: "1"', 'workbench-format: "2"'))
    assert "Upgrade Workbench" in other("import", skill).out


def test_export_never_overwrites_silently(cli, workspace, tmp_path):
    tool = write_tool(workspace / "src/tools", "notes", files={"old/a.md": "A"})
    target = tmp_path / "out/notes"
    assert cli("export", "notes", target).status == cli("export", "notes", target).status == 0
    (target / ".git").mkdir()
    (tool / "old/a.md").unlink()

    assert cli("export", "notes", target).status == 2
    assert (target / "old/a.md").exists()
    assert cli("export", "notes", target, "--replace").status == 0
    assert sorted(path.name for path in target.iterdir()) == [".git", "SKILL.md"]

    (tmp_path / "notes").mkdir()
    (tmp_path / "notes/diary.txt").write_text("Mine.")
    for arguments in (["notes", tmp_path], ["notes", tool.parent], ["create-tool", tmp_path]):
        assert cli("export", *arguments, "--replace").status == 2
    assert (tmp_path / "notes/diary.txt").exists()


def test_published_skills_are_staged_or_say_why_and_export_unchanged(
    cli, other, wb, shared, tmp_path
):
    imported = cli("import", shared / "data/skills", "--json").json

    assert len(imported) == len(list((shared / "data/skills").rglob("[Ss][Kk][Ii][Ll][Ll].md")))
    for each in imported:
        if not each["passed"]:
            assert each["error"] or any(gate["findings"] for gate in each["gates"])
            continue
        wb.promote(each["name"])
        _, again = round_trip(cli, other, each["name"], tmp_path)
        assert again["digest"] == each["digest"]
    for skill in (shared / "data/skills/agent-skills").iterdir():
        assert digest_of(tmp_path / "out" / skill.name) == digest_of(skill)
