"""Turns type annotations into JSON schemas from syntax alone. An unknown type accepts anything."""

import ast
import json

from planner.protocols import Json
from workbench.catalog.hints import object_schema
from workbench.workspace.formats.python import parse_expression

MISSING = object()

_MAX_VISITS = 5000
_MAX_DEPTH = 30
_SCALARS = {"str": "string", "int": "integer", "float": "number", "bool": "boolean"}
_TEXTS = {"Path", "PurePath", "LiteralString", "date", "datetime", "time", "UUID"}
_LISTS = {"list", "sequence", "mutablesequence", "iterable", "collection", "set", "frozenset"}
_MAPPINGS = {"dict", "mapping", "mutablemapping", "defaultdict", "ordereddict"}
_WRAPPERS = {"Required", "NotRequired", "ReadOnly", "Final"}
_FIELD_KEYWORDS = {
    "description": "description",
    "ge": "minimum",
    "gt": "exclusiveMinimum",
    "le": "maximum",
    "lt": "exclusiveMaximum",
    "pattern": "pattern",
}

Schema = dict[str, Json]


class Annotations:
    """Knows the classes, aliases and constants at the top of one module."""

    def __init__(self, module: ast.Module) -> None:
        self._defined: dict[str, ast.ClassDef | ast.expr] = {}
        self._imported: dict[str, str] = {}
        self._open: list[str] = []
        self._visits = 0
        for node in module.body:
            match node:
                case ast.ClassDef(name=name):
                    self._defined[name] = node
                case ast.Assign(targets=[ast.Name(id=name)], value=value):
                    self._defined[name] = value
                case ast.AnnAssign(target=ast.Name(id=name), value=ast.expr() as value):
                    self._defined[name] = value
                case ast.ImportFrom(names=names):
                    self._imported |= {each.asname: each.name for each in names if each.asname}
                case _ if type(node).__name__ == "TypeAlias":
                    self._defined[vars(node)["name"].id] = vars(node)["value"]

    def schema(self, node: ast.expr | None) -> Schema:
        self._visits += 1
        if node is None or self._visits > _MAX_VISITS:
            return {}
        match node:
            case ast.Constant(value=None):
                return {"type": "null"}
            case ast.Constant(value=str(text)):
                try:
                    return self.schema(parse_expression(text.strip()))
                except (SyntaxError, ValueError):
                    return {}
            case ast.BinOp(op=ast.BitOr()):
                return _union([self.schema(node.left), self.schema(node.right)])
            case ast.Subscript():
                inside = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
                return self._generic(self._name(node.value), inside)
            case ast.Name(id=name) if name in self._defined:
                return self._local(name)
        return self._generic(self._name(node), [])

    def field(self, annotation: ast.expr | None, default: ast.expr | None) -> tuple[Schema, bool]:
        """The schema of a parameter or attribute, and whether it must be given."""
        schema = self.schema(annotation)
        if isinstance(default, ast.Call) and self._name(default.func) in ("Field", "field"):
            schema = self._add_constraints(schema, default)
            keywords = {each.arg: each.value for each in default.keywords}
            if "default_factory" in keywords:
                return schema, False
            default = keywords.get("default", default.args[0] if default.args else None)
        if default is None or (isinstance(default, ast.Constant) and default.value is ...):
            return schema, True
        if (value := self.value(default)) is not MISSING:
            if value is None and schema.keys() & {"type", "anyOf", "enum"}:
                described = {key: schema.pop(key) for key in ["description"] if key in schema}
                schema = _union([schema, {"type": "null"}]) | described
            schema = {**schema, "default": value}
        return schema, False

    def value(self, node: ast.expr) -> Json:
        """The JSON value of a literal, a constant's name or an enum's member, else MISSING."""
        match node:
            case ast.Name(id=name) if isinstance(found := self._defined.get(name), ast.expr):
                node = found
            case ast.Attribute(value=ast.Name(id=name), attr=member):
                found = self._defined.get(name)
                if isinstance(found, ast.ClassDef):
                    return self._members(found).get(member, MISSING)
        return _literal(node)

    def _name(self, node: ast.expr) -> str:
        if isinstance(node, ast.Call):
            return self._name(node.func)
        if isinstance(node, ast.Name):
            return self._imported.get(node.id, node.id)
        return node.attr if isinstance(node, ast.Attribute) else ""

    def _generic(self, name: str, inside: list[ast.expr]) -> Schema:
        if name in _SCALARS or name in _TEXTS:
            return {"type": _SCALARS.get(name, "string")}
        if name.lower() == "tuple" and inside and ast.unparse(inside[-1]) != "...":
            items = list(map(self.schema, inside))
            size = {"minItems": len(items), "maxItems": len(items)}
            alike = all(item == items[0] for item in items)
            return {
                "type": "array",
                **({"items": items[0]} if alike else {"prefixItems": items}),
                **size,
            }
        if name.lower() in _LISTS | {"tuple"}:
            return {"type": "array", "items": self.schema(inside[0]) if inside else {}}
        if name.lower() in _MAPPINGS:
            values = self.schema(inside[-1]) if inside else {}
            return {"type": "object", **({"additionalProperties": values} if values else {})}
        if not inside:
            return {}
        if name == "Literal":
            return _enum(list(map(self.value, inside)))
        if name in ("Union", "Optional"):
            null = [{"type": "null"}] if name == "Optional" else []
            return _union([*map(self.schema, inside), *null])
        if name == "Annotated":
            schema = self.schema(inside[0])
            for note in inside[1:]:
                if isinstance(note, ast.Call):
                    schema = self._add_constraints(schema, note)
                elif isinstance(text := self.value(note), str):
                    schema = {**schema, "description": text}
            return schema
        return self.schema(inside[0]) if name in _WRAPPERS else {}

    def _add_constraints(self, schema: Schema, call: ast.Call) -> Schema:
        unit = "Items" if schema.get("type") == "array" else "Length"
        keywords = _FIELD_KEYWORDS | {"min_length": f"min{unit}", "max_length": f"max{unit}"}
        given = {keywords.get(each.arg or ""): self.value(each.value) for each in call.keywords}
        return schema | {key: v for key, v in given.items() if key and v not in (MISSING, None)}

    def _local(self, name: str) -> Schema:
        found = self._defined[name]
        if name in self._open or len(self._open) > _MAX_DEPTH:
            return {"type": "object"} if isinstance(found, ast.ClassDef) else {}
        self._open.append(name)
        try:
            if isinstance(found, ast.ClassDef):
                return self._class(found)
            match found:
                case ast.Call(args=[_, base]) if self._name(found) == "NewType":
                    return self.schema(base)
                case ast.Call():
                    return {"type": "object"} if self._name(found) == "TypedDict" else {}
            return self.schema(found)
        finally:
            self._open.pop()

    def _class(self, node: ast.ClassDef) -> Schema:
        bases = set(map(self._name, node.bases))
        if bases & {"Enum", "StrEnum", "IntEnum"}:
            return _enum(list(self._members(node).values()))
        inherited = [self.schema(base) for base in node.bases if self._name(base) in self._defined]
        inherited = [schema for schema in inherited if "properties" in schema]
        decorated = "dataclass" in map(self._name, node.decorator_list)
        if not (inherited or decorated or bases & {"TypedDict", "BaseModel", "NamedTuple"}):
            return {}
        total = all(each.arg != "total" or self.value(each.value) for each in node.keywords)
        properties = {key: each for base in inherited for key, each in base["properties"].items()}
        required = {key: True for base in inherited for key in base["required"]}
        for line in node.body:
            if isinstance(line, ast.AnnAssign) and isinstance(line.target, ast.Name):
                subscript = line.annotation if isinstance(line.annotation, ast.Subscript) else None
                marker = self._name(subscript.value) if subscript else ""
                if marker != "ClassVar":
                    key = line.target.id
                    properties[key], needed = self.field(line.annotation, line.value)
                    marks = {"Required": True, "NotRequired": False}
                    required[key] = marks.get(marker, needed and total)
        return dict(object_schema(properties, [key for key in required if required[key]]))

    def _members(self, node: ast.ClassDef) -> dict[str, Json]:
        members: dict[str, Json] = {}
        by_name = "StrEnum" in map(self._name, node.bases)
        for line in node.body:
            match line:
                case ast.Assign(targets=[ast.Name(id=name)]) if not name.startswith("_"):
                    if self._name(line.value) != "auto":
                        members[name] = _literal(line.value)
                    else:
                        numbers = [each for each in members.values() if isinstance(each, int)]
                        members[name] = name.lower() if by_name else max(numbers, default=0) + 1
        return members


def _literal(node: ast.expr) -> Json:
    try:
        return json.loads(json.dumps(ast.literal_eval(node), allow_nan=False))
    except (ValueError, TypeError):
        return MISSING


def _enum(values: list[Json]) -> Schema:
    if not values or MISSING in values:
        return {}
    kinds = {_SCALARS.get(type(value).__name__) for value in values}
    return {
        **({"type": kinds.pop()} if len(kinds) == 1 and None not in kinds else {}),
        "enum": values,
    }


def _union(members: list[Schema]) -> Schema:
    options: list[Schema] = []
    for member in members:
        options += [each for each in member.get("anyOf", [member]) if each not in options]
    if {} in options:
        return {}
    return options[0] if len(options) == 1 else {"anyOf": options}
