"""The manual's examples work, its links lead somewhere, and it keeps up with the code."""

import json
import os
import re
import subprocess
import sys
import sysconfig

import pytest
import typer
import yaml
from markdown_it import MarkdownIt
from pydantic import BaseModel

from planner.plan import looks_like_plan, parse_plan
from tests.docs.generate import DOCS, GENERATED, regenerate, tables
from workbench.catalog.skill import read_spec
from workbench.cli.app import build
from workbench.workspace.paths import Workspace
from workbench.workspace.settings.schema import Settings, load_settings

PAGES = [*sorted(DOCS.glob("*.md")), DOCS.parent / "README.md", DOCS.parent / "CONTRIBUTING.md"]
HEADER_KEYS = {"permissions", "dependencies", "schema_hint", "parameters", "keywords"}


def blocks(language, among=PAGES):
    return [
        pytest.param(token.content, id=f"{page.name}:{token.map[0] + 1}")
        for page in among
        for token in MarkdownIt().parse(page.read_text())
        if token.type == "fence" and token.info == language
    ]


@pytest.mark.parametrize("text", blocks("yaml"))
def test_a_yaml_example_is_settings_or_part_of_a_header(tmp_path, text):
    keys = yaml.safe_load(text)
    if isinstance(keys, list) or keys.keys() & {"repos", "jobs", "steps"}:
        pytest.skip("another program's file")
    if keys.keys() & HEADER_KEYS:
        (tmp_path / "Skill.md").write_text(f"---\ndescription: x\n{text}---\nBody.\n")
        assert read_spec(tmp_path, "example").name
    else:
        (tmp_path / "workbench.yaml").write_text(text)
        assert load_settings(Workspace.at(tmp_path)).model_fields_set


@pytest.mark.parametrize("text", blocks("json"))
def test_a_json_example_is_json_and_its_steps_are_valid(text):
    if looks_like_plan(document := json.loads(text)):
        assert parse_plan(document).steps


@pytest.mark.parametrize("text", blocks("python", [DOCS / "python-api.md"]))
def test_the_python_example_runs(tmp_path, text):
    done = subprocess.run(
        [sys.executable, "-c", text], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr


def test_the_tutorial_ends_with_the_answer_of_a_reviewed_tool(tmp_path):
    install, *steps = (each.values[0] for each in blocks("sh", [DOCS / "tutorial.md"]))
    script = "".join([re.search("workbench init.*\n", install)[0], *steps])
    script = script.replace("~/agent", "agent")
    script = script.replace("exec plan.json", "exec plan.json &>log || test $? = 3")
    script = script.replace("resume ID", "resume $(grep -om1 '[0-9a-f]\\{12\\}' log)")
    path = f"{sysconfig.get_path('scripts')}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        ["bash", "-ec", script],
        cwd=tmp_path,
        env={**os.environ, "PATH": path},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert "7.5" in done.stdout.splitlines()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_command_and_option_that_a_page_names_exists(page):
    commands = typer.main.get_command(build()).commands
    text = page.read_text()
    for line in re.findall(r"(?:^|`|\$ |bin/)workbench ([a-z][^`\n]*)", text, re.MULTILINE):
        name, *words = re.split(r" [#|&>]", line)[0].split()
        assert name in commands, line
        known = {"--help"} | {flag for each in commands[name].params for flag in each.opts}
        assert {word for word in words if re.fullmatch(r"--[a-z-]+", word)} <= known, line


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_readme_lists_every_page():
    readme = (DOCS.parent / "README.md").read_text()
    assert [page.name for page in DOCS.glob("*.md") if f"docs/{page.name}" not in readme] == []


def test_every_setting_is_documented():
    def keys(annotation):
        if isinstance(annotation, type) and issubclass(annotation, BaseModel):
            for name, field in annotation.model_fields.items():
                yield name
                yield from keys(field.annotation)
        for inner in getattr(annotation, "__args__", ()):
            yield from keys(inner)

    words = set(re.findall(r"\w+", " ".join(page.read_text() for page in PAGES)))
    assert set(keys(Settings)) - words == set()


def test_the_generated_tables_are_all_there_and_current():
    text, made = "".join(page.read_text() for page in PAGES), tables()
    assert sorted(name for _, name in GENERATED.findall(text)) == sorted(made)
    assert text == regenerate(text, made), "run: python -m tests.docs.generate"
