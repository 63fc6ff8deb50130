"""Reads the parameters of `tool(...)` from tool.py without running it."""

import ast
import re
from collections.abc import Mapping
from dataclasses import dataclass

from planner.protocols import Json
from workbench.catalog.annotations import Annotations
from workbench.catalog.hints import Hint, object_schema
from workbench.catalog.spec import SkillError
from workbench.workspace.formats.python import parse_module

FILE = "tool.py"
MAX_BYTES = 2 * 2**20

Function = ast.FunctionDef | ast.AsyncFunctionDef

_EXAMPLE = "def tool(text: str) -> str:"
_DOCUMENTED = re.compile(
    r"(?P<indent>\s*)(?:[-*] )?(?P<sphinx>:(?:param|arg) (?:\S+ )?)?`?(?P<name>\w+)`?"
    r"(?: ?\([^)]*\))?(?P<numpy> )?(?::| --?)(?P<text>.*)"
)


@dataclass(frozen=True)
class Signature:
    parameters: Mapping[str, Json]
    returns: Mapping[str, Json] | None = None
    older_form: bool = False


def read_signature(source: bytes, hints: Mapping[str, Hint]) -> Signature:
    """Raises SkillError."""
    try:
        module = _parse(source)
        function = _find_tool(module)
        if _is_legacy_form(function.args):
            return Signature(_legacy_parameters(function, module, hints), older_form=True)
        annotations = Annotations(module)
        parameters = _parameters(function, annotations, hints)
        return Signature(parameters, annotations.schema(function.returns) or None)
    except (RecursionError, MemoryError) as error:
        raise SkillError("The code nests too deeply to read.", FILE, fix="Flatten it.") from error


def _parse(source: bytes) -> ast.Module:
    if len(source) > MAX_BYTES:
        problem = f"The file is larger than the limit of {MAX_BYTES // 2**20} MB."
        raise SkillError(problem, FILE, fix="Move data to a file beside it.")
    if b"\0" in source:
        raise SkillError("Python cannot read this encoding.", FILE, 1, "Save it as UTF-8.")
    try:
        return parse_module(source, FILE)
    except SyntaxError as error:
        problem = f"{type(error).__name__}: {error.msg}."
        raise SkillError(problem, FILE, error.lineno, "Correct the code there.") from error
    except ValueError as error:
        raise SkillError(f"{error}.", FILE, fix="Save it as UTF-8.") from error


def _find_tool(module: ast.Module) -> Function:
    functions: dict[str, Function] = {}
    for node in module.body:
        match node:
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                functions[node.name] = node
            case ast.Assign(targets=[ast.Name(id=name)], value=ast.Name(id=other)):
                if other in functions:
                    functions[name] = functions[other]
    if "tool" not in functions:
        fix = f"Define it at the top level of the file, such as `{_EXAMPLE}`."
        line = next((function.lineno for function in functions.values()), 1)
        raise SkillError("There is no function named `tool`.", FILE, line, fix)
    return functions["tool"]


def _is_legacy_form(arguments: ast.arguments) -> bool:
    names = [each.arg for each in (*arguments.posonlyargs, *arguments.args)]
    marks = (names[:1] == ["input_value"], names[1:2] == ["runtime"], arguments.kwarg is not None)
    return sum(marks) >= 2


def _parameters(function: Function, annotations: Annotations, hints: Mapping[str, Hint]) -> Json:
    arguments = function.args
    if arguments.posonlyargs and not _is_legacy_form(arguments):
        problem = "Arguments are passed by name, so none can be positional-only."
        raise SkillError(problem, FILE, function.lineno, "Remove the `/` from the signature.")
    positional = [*arguments.posonlyargs, *arguments.args]
    defaults = [*[None] * (len(positional) - len(arguments.defaults)), *arguments.defaults]
    documented = _parse_docstring(ast.get_docstring(function) or "")
    properties, required = {}, []
    for argument, default in zip(
        (*positional, *arguments.kwonlyargs), (*defaults, *arguments.kw_defaults), strict=True
    ):
        if (name := argument.arg) == "ctx":
            continue
        schema, needed = annotations.field(argument.annotation, default)
        hinted = hints[name].schema.get("description") if name in hints else None
        if description := hinted or schema.get("description") or documented.get(name):
            schema = {**schema, "description": description}
        properties[name] = schema
        required += [name] if needed else []
    if arguments.kwarg is None:
        return object_schema(properties, required)
    properties |= {
        name: hints[name].schema for name in hints if name not in (*properties, "out", "ctx")
    }
    return object_schema(
        properties, required, annotations.schema(arguments.kwarg.annotation) or True
    )


def _legacy_parameters(function: Function, module: ast.Module, hints: Mapping[str, Hint]) -> Json:
    """The first argument comes from `target` or `value`, and the rest from the header."""
    schema = _parameters(function, Annotations(module), {})
    first = (*function.args.posonlyargs, *function.args.args)[0].arg
    own = {key: each for key, each in schema["properties"].items() if key not in (first, "runtime")}
    properties = own | {name: hint.schema for name, hint in hints.items() if name != "out"}
    inputs = [name for name in ("target", "value") if name in properties]
    if first in properties and not inputs:
        properties["target"] = properties.pop(first)
    elif not inputs:
        properties["target"] = {"description": "The input."}
    required = [name for name in schema["required"] if name in own]
    required += [
        name
        for name in properties
        if name in hints and hints[name].required and name not in (*required, *inputs)
    ]
    if function.args.kwarg is None:
        properties = {"target": {}, "value": {}} | properties
    return object_schema(properties, required, function.args.kwarg is not None)


def _parse_docstring(docstring: str) -> dict[str, str]:
    """Descriptions by name, from a docstring in the Google, Sphinx or NumPy style."""
    found: dict[str, str] = {}
    name, indent = "", 0
    for line in docstring.splitlines():
        deeper = len(line) - len(line.lstrip()) > indent
        if re.fullmatch(r"(Returns|Raises|Yields|Examples?):?", line):
            break
        if name and deeper and line.strip():
            found[name] = f"{found[name]} {line.strip()}".strip()
        elif (entry := _DOCUMENTED.match(line)) and (entry["text"] or entry["name"].islower()):
            name, indent = entry["name"], len(entry["indent"])
            found[name] = "" if entry["numpy"] else entry["text"].strip()
        else:
            name = ""
    return found
