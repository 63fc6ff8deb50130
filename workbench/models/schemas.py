"""JSON schemas as providers need them: of a reply, and of a function's parameters."""

import re
from collections.abc import Mapping

from planner.messages import Json
from workbench.models.target import Target

# By name, since resellers and proxies serve these models with the same limit.
_ONLY_LISTED_KEYS = re.compile(r"anthropic|claude|gemini", re.IGNORECASE)
_DEFINITIONS = ("$defs", "definitions")
_SCHEMAS_BY_NAME = ("properties", "patternProperties", *_DEFINITIONS)
_LITERALS = ("const", "default", "enum", "examples")
_MAX_INLINED = 200
"""Definitions that each use the next one twice would otherwise grow exponentially."""


def can_follow(target: Target, schema: Json) -> bool:
    """Claude and Gemini write only the keys that a schema lists, and give no error about it.

    Constrained to an object with free keys, such as a new tool's `args`, they can send only `{}`.
    """
    if target.options.structured_output is not None:
        return target.options.structured_output
    return not (_ONLY_LISTED_KEYS.search(target.model) and _has_free_keys(schema))


def function_parameters(schema: Mapping[str, Json]) -> dict[str, Json]:
    """A copy without `x-` keywords and with definitions inlined, since Ollama drops `$ref`.

    A recursive reference stays, along with the definitions.
    """
    definitions = {
        f"#/{key}/{name}": definition
        for key in _DEFINITIONS
        for name, definition in schema.get(key, {}).items()
        if isinstance(definition, Mapping)
    }
    inlined: list[str] = []
    unresolved: list[str] = []

    def convert(node: Json, inside: tuple[str, ...] = ()) -> Json:
        if isinstance(node, list | tuple):
            return [convert(item, inside) for item in node]
        if not isinstance(node, Mapping):
            return node
        if isinstance(reference := node.get("$ref"), str):
            if reference in definitions and reference not in inside and len(inlined) < _MAX_INLINED:
                inlined.append(reference)
                siblings = {key: value for key, value in node.items() if key != "$ref"}
                return convert({**definitions[reference], **siblings}, (*inside, reference))
            unresolved.append(reference)
        converted = {}
        for key, value in node.items():
            if key in _SCHEMAS_BY_NAME and isinstance(value, Mapping):
                converted[key] = {name: convert(each, inside) for name, each in value.items()}
            elif not key.startswith("x-"):
                converted[key] = value if key in _LITERALS else convert(value, inside)
        return converted

    body = convert({key: value for key, value in schema.items() if key not in _DEFINITIONS})
    if unresolved:
        used = {key: schema[key] for key in _DEFINITIONS if key in schema}
        body |= convert(used, tuple(definitions))
    return {"type": "object", "properties": {}, **body}


def _has_free_keys(schema: Json) -> bool:
    if isinstance(schema, list):
        return any(map(_has_free_keys, schema))
    if not isinstance(schema, dict):
        return False
    kind = schema.get("type")
    is_object = kind == "object" or (isinstance(kind, list) and "object" in kind)
    others = schema.get("additionalProperties", not schema.get("properties"))
    return (is_object and others is not False) or _has_free_keys(list(schema.values()))
