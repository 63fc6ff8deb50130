"""The list of built-ins agrees with their folders, and their services stay private."""

import ast

from tests.builtins.calling import refusal
from workbench.builtins.registry import BUILTINS, SERVICES
from workbench.workspace.paths import BUILTIN_TOOLS


def test_each_built_in_asks_only_for_services_and_shows_all_its_arguments(wb):
    schemas = {tool.name: tool.parameters for tool in wb.tools()}
    assert set(schemas) == {each.name for each in BUILTINS}
    for name, schema in schemas.items():
        module = ast.parse((BUILTIN_TOOLS / name / "tool.py").read_text())
        [tool] = [node for node in module.body if getattr(node, "name", "") == "tool"]
        assert {each.arg for each in tool.args.kwonlyargs} <= {"ctx", *SERVICES}, name
        assert {each.arg for each in tool.args.args} <= set(schema["properties"]), name
        assert not SERVICES & {*schema["properties"], *schema["required"]}, name


def test_a_caller_cannot_pass_a_service(wb):
    assert "settings" in refusal(wb, "ls", settings={})
    message = refusal(wb, "delegate", profile="reasoning", message="Go.", task_starter=True)
    assert "task_starter" in message
