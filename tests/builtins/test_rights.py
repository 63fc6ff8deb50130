"""What the reviewer of a plan is told about the built-ins that it calls."""

import json

STEPS = [
    {"type": "read", "path": "a.txt"},
    {"type": "bash", "command": "date"},
    {"type": "fetch-text", "url": "https://example.com"},
    {"type": "memory_append", "path": "MEMORY.md", "content": "x"},
    {"type": "delegate_task", "task": "x"},
]


def proposed(tmp_path, steps):
    (folder := tmp_path / "errand").mkdir()
    (folder / "Skill.md").write_text("---\ndescription: Run an errand.\n---\n")
    (folder / "plan.json").write_text(json.dumps(steps))
    return folder


def test_a_plan_shows_what_each_built_in_may_do(cli, tmp_path):
    assert "May touch: the tools in its plan" in cli("stage", proposed(tmp_path, STEPS)).out
    assert cli("staged", "--json").json[0]["reaches"] == {
        "read": ["files: read"],
        "bash": ["files: write"],
        "web_fetch": ["network"],
        "memory_append": ["memory: write"],
        "delegate_task": ["model", "any tool that its caller may call"],
    }


def test_bash_shows_the_network_when_the_settings_open_it(cli, workspace, tmp_path):
    (workspace / "workbench.yaml").write_text("capabilities: {files: {network: true}}")
    staged = cli("stage", proposed(tmp_path, STEPS[1:2]), "--json").json
    assert staged["reaches"] == {"bash": ["files: write", "network"]}


def test_only_the_built_ins_that_touch_nothing_show_no_right(wb):
    powerful = {each.name for each in wb.parts.catalog.builtins.values() if each.powers}
    bare = {tool.name for tool in wb.tools() if not tool.spec.permissions.grants()}
    assert bare - powerful == {"request_tools", "thinking"}
