"""Rewrites the manual's tables that come from the code: python -m tests.docs.generate

Each stands between `<!-- generated: NAME -->` and `<!-- end -->`.
"""

import json
import re
from pathlib import Path

import typer

from workbench.builtins.registry import BUILTINS, hide_services
from workbench.catalog.skill import read_spec
from workbench.cli.app import build
from workbench.workspace.paths import BUILTIN_TOOLS

DOCS = Path(__file__).parents[2] / "docs"
GENERATED = re.compile(r"(<!-- generated: (.+?) -->\n).*?(?=<!-- end -->)", re.DOTALL)


def kind(schema):
    if "enum" in schema:
        return "|".join(schema["enum"])
    options = [kind(each) for each in schema.get("anyOf", ())] or schema.get("type", "any")
    return options if isinstance(options, str) else "|".join(o for o in options if o != "null")


def parameter(name, schema, required):
    default = schema.get("default")
    mark = "?" if default is None and not required else ""
    value = "" if default is None else f" = {json.dumps(default)}"
    hint = schema.get("description", "").replace("*", "\\*")
    return f"`{name}{mark}: {kind(schema)}{value}` {hint}".strip()


def tool_row(name):
    spec = hide_services(read_spec(BUILTIN_TOOLS / name, name))
    required, properties = spec.parameters.get("required", ()), spec.parameters["properties"]
    parameters = (parameter(key, schema, key in required) for key, schema in properties.items())
    return f"`{name}`", f"{spec.description} {spec.body}", "<br>".join(parameters)


def command_row(name, command):
    """Without the options that every command has."""
    own = [each for each in command.params if not each.name.startswith("common_")]
    arguments = [each for each in own if each.param_type_name == "argument"]
    shown = [(a.metavar or a.name.upper()) + "..." * (a.nargs == -1) for a in arguments]
    usage = [s if a.required else f"[{s}]" for s, a in zip(shown, arguments, strict=True)]
    options = [each for each in own if each.param_type_name == "option" and not each.hidden]
    flags = " ".join(f"`{max(each.opts, key=len)}`" for each in options)
    return f"`{' '.join([name, *usage])}`", command.help.split("\n\n")[0], flags


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    cells = ([" ".join(cell.split()).replace("|", "\\|") for cell in line] for line in lines)
    return "".join(f"| {' | '.join(line)} |\n" for line in cells)


def tables():
    commands = typer.main.get_command(build()).commands
    rows = [command_row(*each) for each in commands.items()]
    made = {"commands": table(("Command", "Does", "Options"), rows)}
    for switch in {each.switch for each in BUILTINS}:
        rows = [tool_row(each.name) for each in BUILTINS if each.switch == switch]
        made[f"tools {switch or ''}".strip()] = table(("Tool", "Does", "Parameters"), rows)
    return made


def regenerate(text, made):
    return GENERATED.sub(lambda found: f"{found[1]}{made[found[2]]}\n", text)


if __name__ == "__main__":
    made = tables()
    for page in DOCS.glob("*.md"):
        page.write_text(regenerate(page.read_text(), made))
