"""Validates YAML against pydantic models, and reports an error with its line."""

import re
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin

from pydantic import BaseModel, ValidationError, model_validator
from pydantic_core import PydanticCustomError

from planner.names import did_you_mean
from planner.protocols import Json
from workbench.workspace.formats.text import FileError
from workbench.workspace.formats.yaml import KeyPath, YamlDocument

Model = TypeVar("Model", bound=BaseModel)


def fold_key(key: str) -> str:
    """The spelling under which `maxTools`, `max-tools` and `MAX_TOOLS` are one key."""
    return re.sub(r"[\s_-]+", "", key).lower()


class YamlModel(BaseModel):
    """Takes its keys and choices in any spelling, and one value in place of a list.

    The keys of a `dict` field are the user's own names, and stay as typed.
    """

    @model_validator(mode="before")
    @classmethod
    def _normalize(cls, given: object) -> object:
        if not isinstance(given, dict):
            return {} if given is None else given
        names = {fold_key(name): name for name in cls.model_fields}
        typed: dict[str, str] = {}
        fields = {}
        for key, value in given.items():
            if not (name := names.get(fold_key(key))):
                if cls.model_config.get("extra") == "forbid":
                    context = {"key": key, "known": list(cls.model_fields)}
                    raise PydanticCustomError("unknown_key", "Unknown key '{key}'.", context)
            elif typed.setdefault(name, key) != key:
                context = {"key": key, "first": typed[name]}
                message = "'{key}' and '{first}' are the same key."
                raise PydanticCustomError("repeated_key", message, context)
            else:
                types = _types_in(cls.model_fields[name].annotation)
                # A key with nothing after it, as when its lines are commented out, is not set.
                if value is not None or NoneType in types:
                    fields[name] = _coerce(value, types)
        return fields


class _Scalar(str):
    """A number or boolean as it was typed, since a text field wants `1.10` and not 1.1."""

    value: float


def validate_document(model: type[Model], document: YamlDocument) -> Model:
    """Raises FileError."""

    def as_typed(value: Json, path: KeyPath) -> Json:
        if isinstance(value, dict):
            return {key: as_typed(item, (*path, key)) for key, item in value.items()}
        if isinstance(value, list):
            return [as_typed(item, (*path, index)) for index, item in enumerate(value)]
        if not isinstance(value, int | float):
            return value
        scalar = _Scalar(document.spellings.get(path, value))
        scalar.value = value
        return scalar

    try:
        return model.model_validate(as_typed(document.data, ()))
    except ValidationError as error:
        raise _explain(error, model, document) from error


def _coerce(value: Json, types: list[Any]) -> Json:
    if any(map(_is_model, types)):
        return value
    if types[0] in (tuple, frozenset) and isinstance(value, str):
        value = [value]
    if str in types and {bool, int, float}.isdisjoint(types):
        return value
    choices = types[types.index(Literal) + 1 :] if Literal in types else []
    return _parse_scalars(
        value, {fold_key(str(each)): each for each in choices if each is not NoneType}
    )


def _parse_scalars(value: Json, choices: dict[str, Json]) -> Json:
    if isinstance(value, dict):
        return {key: _parse_scalars(item, choices) for key, item in value.items()}
    if isinstance(value, list):
        return [_parse_scalars(item, choices) for item in value]
    if isinstance(value, str) and fold_key(value) in choices:
        return choices[fold_key(value)]
    return value.value if isinstance(value, _Scalar) else value


def _types_in(annotation: Any) -> list[Any]:
    """The annotation flattened, outermost first. A `dict` stands for its values."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return _types_in(arguments[0])
    if origin is dict:
        return [dict, *_types_in(arguments[1])]
    inner = [each for argument in arguments for each in _types_in(argument)]
    return inner if origin in (Union, UnionType) else [origin or annotation, *inner]


def _is_model(kind: Any) -> bool:
    return isinstance(kind, type) and issubclass(kind, BaseModel)


def _explain(error: ValidationError, root: type[BaseModel], document: YamlDocument) -> FileError:
    # An unknown key is often the cause of other errors, such as a missing one.
    errors = error.errors(include_url=False)
    detail = max(errors, key=lambda each: (each["type"] == "unknown_key", len(each["loc"])))
    kind, context = detail["type"], detail.get("ctx", {})
    path = _path_as_typed(document.data, detail["loc"])
    path += (context["key"],) if kind in ("unknown_key", "repeated_key") else ()
    where = f"'{'.'.join(map(str, path))}'" if path else "The file"
    if kind == "repeated_key":
        return document.error(detail["msg"], path, "Keep one of them.")
    if kind == "unknown_key":
        return document.error(f"Unknown key {where}.", path, _suggest(root, **context))
    if kind == "missing":
        return document.error(f"{where} lacks the key '{detail['loc'][-1]}'.", path, "Add it.")
    if kind in ("value_error", "assertion_error"):
        reason = detail["msg"].partition(", ")[2].rstrip(".")
        return document.error(f"{where}: {reason}." if path else f"{reason}.", path)
    wanted = detail["msg"].removeprefix("Input ").replace("valid tuple", "list")
    if kind in ("model_type", "dict_type"):
        wanted = "should hold `key: value` lines"
    problem = f"{where} {wanted}" if wanted.startswith("should") else f"{where}: {wanted}"
    found = detail["input"] if kind.startswith("string") else _parse_scalars(detail["input"], {})
    fix = "" if isinstance(found, dict | list) else f"It is {found!r:.60}."
    return document.error(f"{problem}.", path, fix)


def _path_as_typed(data: Json, location: KeyPath) -> KeyPath:
    path: KeyPath = ()
    for part in location:
        if isinstance(data, dict):
            if part not in data:
                part = next((key for key in data if fold_key(key) == fold_key(str(part))), part)
            if part in data:
                path, data = (*path, part), data[part]
        elif isinstance(data, list) and isinstance(part, int):
            path, data = (*path, part), data[part]
    return path


def _suggest(root: type[BaseModel], key: str, known: list[str]) -> str:
    if paths := _paths_of(root, fold_key(key), ()):
        return f"It belongs at {' or '.join(paths[:3])}."
    return did_you_mean(key, known).strip() or f"The keys here are: {', '.join(known)}."


def _paths_of(model: type[BaseModel], key: str, above: tuple[str, ...]) -> list[str]:
    """Where the model has this key, for one that is indented wrongly."""
    paths = []
    for name, field in model.model_fields.items():
        if fold_key(name) == key:
            paths.append(".".join((*above, name)) if above else "the top level")
        if _is_model(section := _types_in(field.annotation)[0]):
            paths += _paths_of(section, key, (*above, name))
    return paths
