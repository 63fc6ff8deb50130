"""Builds the JSON schema that constrains a reply.

It keeps to what providers share: an object at the root, no recursion, and plain keywords. It is
looser than the check, and never rules out a plan that the check would pass.
"""

from collections.abc import Mapping, Sequence

from planner.conditions import CONDITIONS
from planner.plan import STEP_KEYS
from planner.protocols import Json, ToolInfo

_TEXT = {"type": "string"}
_OBJECT = {"type": "object", "additionalProperties": True}
_SCALARS = [{"type": kind} for kind in ("string", "number", "boolean", "null")]
_ANY = {"$ref": "#/$defs/any"}
_REFERENCE = {"$ref": "#/$defs/reference"}
_CONDITION = {"$ref": "#/$defs/condition"}
_BLOCK = {"$ref": "#/$defs/block"}
_ACTION = {"$ref": "#/$defs/action"}
_FLAT_LIST = {"type": "array", "items": {"anyOf": _SCALARS}}
_LIST = {"type": "array", "items": {"anyOf": [*_SCALARS, _OBJECT, _FLAT_LIST]}}
_VALUES = {
    "any": {"anyOf": [*_SCALARS, _OBJECT, _LIST]},
    "reference": {**_TEXT, "pattern": "^[$][A-Za-z_][A-Za-z0-9_.-]*$"},
}


def one_call_schema(tools: Sequence[ToolInfo], endings: Sequence[str]) -> dict[str, Json]:
    """For a small model: one call of one of these tools, or a step that ends the work."""
    takes = {tool.name: _arguments(tool) for tool in tools}
    takes = {name: _closed({"value": _TEXT}, ["value"]) for name in endings} | takes
    calls = [
        _closed({"name": _named(name), "arguments": arguments}, ["name", "arguments"])
        for name, arguments in takes.items()
    ]
    return {"type": "object", "anyOf": calls, "$defs": _VALUES}


def reply_schema(tools: Sequence[ToolInfo]) -> dict[str, Json]:
    flat = [
        tool for tool in tools if tool.parameters.get("properties", {}).keys().isdisjoint(STEP_KEYS)
    ]
    # Any tool can be called in this form, so one that was just written or is staged can too.
    under_args = _step(_TEXT, {"args": _OBJECT}, ["args"])
    speak = _step(_named("say", "ask", "fail"), {"value": _ANY}, ["value"])
    nested = {**_OBJECT, "properties": {"type": _named("if", "while", "map")}, "required": ["type"]}
    condition = {"type": _named(*CONDITIONS), "target": _ANY, "value": _ANY}
    return {
        **_closed({"plan": {**_list(_ACTION, *_controls()), "minItems": 1}}, ["plan"]),
        "$defs": {
            **_VALUES,
            "condition": _closed(condition, ["type", "target"]),
            "action": {"anyOf": [*map(_call, flat), speak, under_args]},
            "block": _list(_ACTION, nested),
        },
    }


def _controls() -> list[Json]:
    branch = {"condition": _CONDITION, "then": _BLOCK, "else": _BLOCK}
    loop = {"condition": _CONDITION, "body": _BLOCK, "max_iterations": {"type": "integer"}}
    each = {"target": _ANY, "as": _TEXT, "body": _BLOCK, "parallel": {"type": "boolean"}}
    return [
        _step(_named("if"), branch, ["condition", "then"]),
        _step(_named("while"), loop, ["condition", "body"]),
        _step(_named("map"), each, ["target", "as", "body"]),
    ]


def _call(tool: ToolInfo) -> Json:
    takes = _arguments(tool)
    step = _step(_named(tool.name), takes["properties"], takes["required"])
    return {**step, "additionalProperties": takes["additionalProperties"]}


def _arguments(tool: ToolInfo) -> Json:
    declared = tool.parameters.get("properties", {})
    parameters = {name: _argument(schema) for name, schema in declared.items()}
    required = [name for name in tool.parameters.get("required", ()) if name in declared]
    others = tool.parameters.get("additionalProperties") is not False
    return {**_closed(parameters, required), "additionalProperties": others}


def _argument(schema: Json) -> Json:
    """The parameter's outline or a reference. Its finer rules are left to the check."""
    schema = schema if isinstance(schema, Mapping) else {}
    kind = schema.get("type")
    if schema.get("enum") and all(isinstance(option, str) for option in schema["enum"]):
        return {"anyOf": [_named(*schema["enum"]), _REFERENCE]}
    if kind == "string":
        return _TEXT
    if kind in ("integer", "number", "boolean"):
        return {"anyOf": [{"type": kind}, _REFERENCE]}
    if kind in ("array", "object"):
        outline = _OBJECT if kind == "object" else {"type": "array", "items": _ANY}
        return {"anyOf": [outline, _REFERENCE]}
    return _ANY


def _step(name: Json, fields: Mapping[str, Json], required: Sequence[str]) -> Json:
    properties = {"type": name, **fields, "out": _TEXT, "on_error": _named("continue")}
    return _closed(properties, ["type", *required])


def _closed(properties: Mapping[str, Json], required: Sequence[str]) -> dict[str, Json]:
    return {
        "type": "object",
        "properties": properties,
        "required": required,
        "additionalProperties": False,
    }


def _named(*names: str) -> Json:
    return {"type": "string", "enum": list(names)}


def _list(*options: Json) -> dict[str, Json]:
    return {"type": "array", "items": {"anyOf": list(options)}}
