"""Fits a YAML document to a pydantic model, whatever the case and dashes of its keys."""

import re
from collections.abc import Mapping, Sequence
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin

from pydantic import AliasChoices, BaseModel, ValidationError

from planner.names import did_you_mean
from planner.protocols import Json
from workbench.workspace.loading.text import FileError
from workbench.workspace.loading.yaml import Place, YamlDocument

Model = TypeVar("Model", bound=BaseModel)


def fold_key(key: str) -> str:
    """The spelling under which `maxTools`, `max-tools` and `MAX_TOOLS` are one key."""
    return re.sub(r"[\s_-]+", "", key).lower()


def validate_document(model: type[Model], document: YamlDocument) -> Model:
    """Keys that the user chose, those of a `dict` field, stay as typed. Raises FileError."""
    fitter = _Fitter(document, model)
    data = fitter.respell({} if document.data is None else document.data, model, (), ())
    try:
        return model.model_validate(data)
    except ValidationError as error:
        raise fitter.explain(error) from error


class _Fitter:
    def __init__(self, document: YamlDocument, root: type[BaseModel]) -> None:
        self._document = document
        self._root = root
        self._typed: dict[Place, Place] = {(): ()}
        """Where each place of the respelled data is in the document."""
        self._models: dict[Place, type[BaseModel]] = {}

    def respell(self, value: Json, annotation: Any, typed: Place, place: Place) -> Json:
        self._typed[place] = typed
        options = _options(annotation)
        if isinstance(value, dict):
            if (model := _best_model(options, value)) is not None:
                return self._fields(value, model, typed, place)
            inner = _item_type(options, Mapping)
            return {
                key: self.respell(item, inner, (*typed, key), (*place, key))
                for key, item in value.items()
            }
        if isinstance(value, list):
            inner = _item_type(options, (Sequence, set, frozenset))
            return [
                self.respell(item, inner, (*typed, index), (*place, index))
                for index, item in enumerate(value)
            ]
        if value is None:
            return {} if NoneType not in options and any(map(_is_model, options)) else None
        spelling = self._document.spellings.get(typed, str(value))
        if options in ([str], [str, NoneType]):
            return spelling
        if len(options) - (NoneType in options) == 1 and _is_list(options[0]):
            return [self.respell(value, _item_type(options, object), typed, (*place, 0))]
        choices = [each for one in options if get_origin(one) is Literal for each in get_args(one)]
        if str in options:
            return value
        return next((each for each in choices if fold_key(str(each)) == fold_key(spelling)), value)

    def _fields(
        self, value: dict[str, Json], model: type[BaseModel], typed: Place, place: Place
    ) -> dict[str, Json]:
        self._models[place] = model
        known = _keys(model)
        fields: dict[str, Json] = {}
        seen: dict[str, str] = {}
        for key, item in value.items():
            if fold_key(key) not in known:
                fields[key] = self.respell(item, Any, (*typed, key), (*place, key))
                continue
            name = known[fold_key(key)]
            if seen.setdefault(name, key) != key:
                problem = f"'{key}' and '{seen[name]}' are the same key."
                raise self._document.error(problem, (*typed, key), "Keep one of them.")
            field = model.model_fields[name]
            # A key with nothing after it, as when its lines are commented out, is not set.
            if item is not None or NoneType in _options(field.annotation):
                fields[name] = self.respell(item, field.annotation, (*typed, key), (*place, name))
        return fields

    def explain(self, error: ValidationError) -> FileError:
        errors = error.errors(include_url=False)
        # Of a union's complaints, the one that got furthest is about what the user meant.
        detail = max(
            errors,
            key=lambda each: (each["type"] == "extra_forbidden", len(self._place(each["loc"]))),
        )
        place = self._place(detail["loc"])
        typed = self._typed[place]
        where = f"'{'.'.join(map(str, typed))}'" if typed else "The file"
        if detail["type"] == "extra_forbidden" and place:
            return self._document.error(f"Unknown key {where}.", typed, self._suggestion(place))
        if detail["type"] == "missing":
            problem = f"{where} lacks the key '{detail['loc'][-1]}'."
            return self._document.error(problem, typed, "Add it.")
        if detail["type"] in ("value_error", "assertion_error"):
            reason = detail["msg"].partition(", ")[2].rstrip(".")
            return self._document.error(f"{where}: {reason}." if typed else f"{reason}.", typed)
        wanted = detail["msg"].removeprefix("Input ").replace("valid tuple", "list")
        if detail["type"] in ("model_type", "dict_type"):
            wanted = "should hold `key: value` lines"
        problem = f"{where} {wanted}" if wanted.startswith("should") else f"{where}: {wanted}"
        found = "" if isinstance(detail["input"], dict | list) else f"{detail['input']!r:.60}"
        return self._document.error(f"{problem}.", typed, f"It is {found}." if found else "")

    def _place(self, location: Place) -> Place:
        """Pydantic's location without the names of union members that it puts in."""
        place: Place = ()
        for part in location:
            if (*place, part) in self._typed:
                place = (*place, part)
        return place

    def _suggestion(self, place: Place) -> str:
        key, model = str(place[-1]), self._models.get(place[:-1])
        if homes := _homes(self._root, fold_key(key), ()):
            return f"It belongs at {' or '.join(homes[:3])}."
        names = list(model.model_fields) if model else []
        return did_you_mean(key, names).strip() or f"The keys here are: {', '.join(names)}."


def _homes(model: type[BaseModel], key: str, above: tuple[str, ...]) -> list[str]:
    """The places of the model that have this key, for one that is indented wrongly."""
    homes = []
    for name, field in model.model_fields.items():
        if fold_key(name) == key:
            homes.append(".".join((*above, name)) if above else "the top level")
        for option in _options(field.annotation):
            if _is_model(option) and name not in above:
                homes += _homes(option, key, (*above, name))
    return homes


def _keys(model: type[BaseModel]) -> dict[str, str]:
    keys: dict[str, str] = {}
    for name, field in model.model_fields.items():
        alias = field.validation_alias
        others = alias.choices if isinstance(alias, AliasChoices) else [alias]
        keys |= {fold_key(each): name for each in (name, *others) if isinstance(each, str)}
    return keys


def _options(annotation: Any) -> list[Any]:
    """The members of a union, or the one type, without `Annotated`."""
    if get_origin(annotation) is Annotated:
        return _options(get_args(annotation)[0])
    if get_origin(annotation) in (Union, UnionType):
        return [option for member in get_args(annotation) for option in _options(member)]
    return [annotation]


def _is_model(option: Any) -> bool:
    return get_origin(option) is None and isinstance(option, type) and issubclass(option, BaseModel)


def _is_list(option: Any) -> bool:
    return get_origin(option) in (list, tuple, set, frozenset, Sequence)


def _best_model(options: list[Any], value: dict[str, Json]) -> type[BaseModel] | None:
    given = set(map(fold_key, value))
    models: list[type[BaseModel]] = list(filter(_is_model, options))
    return max(models, key=lambda model: len(given & _keys(model).keys()), default=None)


def _item_type(options: list[Any], kinds: type | tuple[type, ...]) -> Any:
    for option in options:
        origin, arguments = get_origin(option), get_args(option)
        if isinstance(origin, type) and issubclass(origin, kinds) and arguments:
            return arguments[-1] if issubclass(origin, Mapping) else arguments[0]
    return Any
