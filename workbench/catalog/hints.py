"""Reads the parameters that a header describes, under `schema_hint` or `parameters`."""

import re
from dataclasses import dataclass

from planner.protocols import Json
from workbench.workspace.formats.json import load_json
from workbench.workspace.formats.validation import fold_key

_TYPES = {
    "string": ("string", "str", "text"),
    "integer": ("integer", "int"),
    "number": ("number", "float"),
    "boolean": ("boolean", "bool"),
    "array": ("array", "list"),
    "object": ("object", "dict"),
    "null": ("null",),
}
_TYPE_OF = {word: kind for kind, words in _TYPES.items() for word in words}
_LEADING_TYPE = re.compile(
    rf"(?i)(?:(?:required|optional) )?({'|'.join(_TYPE_OF)})\s*(?:$|[(:,;\u2014-])"
)
_KEYWORDS = {"type", "description", "default", "required", "enum", "items", "properties", "anyOf"}


@dataclass(frozen=True)
class Hint:
    schema: dict[str, Json]
    required: bool | None = None
    """None where the header does not say."""


def read_hints(value: Json) -> dict[str, Hint]:
    """Takes a mapping, a list of names or of mappings with a `name`, or a JSON schema.

    Raises ValueError or FileError for any other shape.
    """
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        value = load_json(value, "")
    if not value or str(value).lower() == "none":
        return {}
    if isinstance(value, str):
        value = [name.strip() for name in value.split(",")]
    if isinstance(value, list):
        value = dict(map(_name_and_value, value))
    if not isinstance(value, dict):
        raise ValueError("it is not a mapping or a list")
    if isinstance(value.get("properties"), dict) and value.get("type", "object") == "object":
        required = value.get("required")
        required = required if isinstance(required, list) else []
        return {
            name: Hint(_parse_hint(each).schema, name in required)
            for name, each in value["properties"].items()
        }
    return {name.removeprefix("$"): _parse_hint(each) for name, each in value.items()}


def object_schema(properties: dict[str, Json], required: list[str], others: Json = False) -> Json:
    return {
        "type": "object",
        "properties": properties,
        "required": required,
        "additionalProperties": others,
    }


def _name_and_value(item: Json) -> tuple[str, Json]:
    if isinstance(item, str) and re.fullmatch(r"\$?[\w-]+", item):
        return item, None
    if isinstance(item, dict):
        if key := next((key for key in item if fold_key(key) == "name"), None):
            return str(item[key]), {other: item[other] for other in item if other != key}
        if len(item) == 1:
            return next(iter(item.items()))
    raise ValueError(f"{item!r:.60} does not name a parameter")


def _parse_hint(value: Json) -> Hint:
    if isinstance(value, str):
        schema: dict[str, Json] = {} if value.lower() in _TYPE_OF else {"description": value}
        if leading := _LEADING_TYPE.match(value):
            schema = {"type": _TYPE_OF[leading[1].lower()], **schema}
        if re.search(r"(?i)\b(optional|defaults?|not required)\b", value):
            return Hint(schema, False)
        return Hint(schema, True if re.search(r"(?i)(^|\()required\b", value) else None)
    if value is None or value == {}:
        return Hint({})
    if not isinstance(value, dict):
        return Hint({"default": value}, False)
    schema = {
        (fold_key(key) if fold_key(key) in _KEYWORDS else key): each for key, each in value.items()
    }
    if _KEYWORDS.isdisjoint(schema):
        return Hint({"type": "object"})
    required = False if "default" in schema else None
    if not isinstance(schema.get("required", []), list):
        required = str(schema.pop("required")).lower() in ("true", "yes")
    return Hint(_normalize_schema(schema), required)


def _normalize_schema(schema: Json) -> dict[str, Json]:
    """The schema with JSON's own type names, and in a shape that the argument check can use."""
    shapes = {"properties": dict, "enum": list, "anyOf": list, "required": list}
    if not isinstance(schema, dict):
        schema = {"type": schema}
    for key, shape in shapes.items():
        if not isinstance(schema.get(key, shape()), shape):
            raise ValueError(f"`{key}` must be a {'mapping' if shape is dict else 'list'}")
    schema = {key: each for key, each in schema.items() if each is not None or key == "default"}
    if "description" in schema:
        schema["description"] = str(schema["description"])
    if (kinds := schema.pop("type", "any")) != "any":
        words = kinds if isinstance(kinds, list) else [kinds]
        if unknown := [word for word in words if str(word).lower() not in _TYPE_OF]:
            raise ValueError(f"the type {unknown[0]!r} is not one of {', '.join(_TYPES)}")
        named = [_TYPE_OF[word.lower()] for word in words]
        schema = {"type": named if isinstance(kinds, list) else named[0], **schema}
    if "items" in schema:
        schema["items"] = _normalize_schema(schema["items"])
    if "anyOf" in schema:
        schema["anyOf"] = list(map(_normalize_schema, schema["anyOf"]))
    if "properties" in schema:
        schema["properties"] = {
            key: _normalize_schema(each) for key, each in schema["properties"].items()
        }
    if "required" in schema:
        schema["required"] = list(map(str, schema["required"]))
    return dict(schema)
