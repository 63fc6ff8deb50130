"""Writes the pages of the manual that come from the code: python -m tests.docs.generate"""

import json
from pathlib import Path

import typer
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from workbench.builtins.library import hide_services
from workbench.builtins.registry import BUILTINS
from workbench.catalog.skill import read_spec
from workbench.cli.app import build
from workbench.workspace.paths import BUILTIN_TOOLS

DOCS = Path(__file__).parents[2] / "docs"


def kind(schema):
    if "enum" in schema:
        return " or ".join(f"`{each}`" for each in schema["enum"])
    options = [kind(each) for each in schema.get("anyOf", ())] or schema.get("type", "any")
    return options if isinstance(options, str) else " or ".join(o for o in options if o != "null")


def default(name, schema, parameters):
    if name in parameters.get("required", ()):
        return "required"
    return "none" if schema.get("default") is None else f"`{json.dumps(schema['default'])}`"


def tools_by_switch():
    switches = {}
    for each in BUILTINS:
        spec = hide_services(read_spec(BUILTIN_TOOLS / each.name, each.name))
        switches.setdefault(each.switch, []).append(spec)
    return switches


def commands():
    """Each command's name, summary, arguments and options, without the common options."""
    for name, command in typer.main.get_command(build()).commands.items():
        own = [each for each in command.params if not each.name.startswith("common_")]
        arguments = [each for each in own if each.param_type_name == "argument"]
        shown = [(a.metavar or a.name.upper()) + "..." * (a.nargs == -1) for a in arguments]
        usage = [s if a.required else f"[{s}]" for s, a in zip(shown, arguments, strict=True)]
        options = [each for each in own if each.param_type_name == "option" and not each.hidden]
        yield {
            "usage": " ".join([name, *usage]),
            "summary": " ".join(command.help.split("\n\n")[0].split()),
            "options": [max(each.opts, key=len) for each in options],
        }


def pages():
    templates = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        undefined=StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    templates.globals.update(kind=kind, default=default)
    return {
        "built-in-tools.md": templates.get_template("tools.j2").render(switches=tools_by_switch()),
        "commands.md": templates.get_template("commands.j2").render(commands=list(commands())),
    }


if __name__ == "__main__":
    for name, text in pages().items():
        (DOCS / name).write_text(text)
