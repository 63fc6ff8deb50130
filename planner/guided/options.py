"""Prepares the calls that a tool could be given, and the schema that offers them to a model."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from planner.guided.facts import Fact
from planner.guided.words import mentions, names_an_id, stems
from planner.protocols import Json, ToolInfo

NO_TOOL = "none"
_MOST_OPTIONS = 24
_PROSE = stems(
    "text content body message query question prompt input task goal note thought description "
    "summary title subject command expression pattern topic sentence string"
)


@dataclass(frozen=True)
class Option:
    tool: ToolInfo
    given: Mapping[str, Fact]
    free: Sequence[str]
    """The parameters that the model has to write."""

    @property
    def key(self) -> tuple[str, ...]:
        return self.tool.name, *(fact.text for fact in self.given.values())

    @property
    def is_link(self) -> bool:
        """Each argument bears the name of its parameter, so no model is needed to fill it in."""
        named = all(is_named(self.tool, name, fact) for name, fact in self.given.items())
        return bool(self.given) and named and not self.free

    def shown(self, name: str) -> Json:
        """An argument as the model sees it."""
        fact = self.given[name]
        if fact.reference and not fact.is_short:
            return fact.reference
        return fact.text if _kind(_parameters(self.tool)[name]) == "string" else fact.value

    def step(self, written: Mapping[str, Json]) -> Json:
        """A result is passed by reference, so that the run can be saved as a plan."""
        args = {name: written[name] for name in self.free if name in written}
        for name, fact in self.given.items():
            shown = self.shown(name)
            args[name] = fact.reference if fact.reference and shown == fact.value else shown
        return {"type": self.tool.name, "args": args}


def vocabulary(tool: ToolInfo) -> frozenset[str]:
    return stems(f"{tool.name} {tool.description}")


def is_calculator(tool: ToolInfo) -> bool:
    kinds = [_kind(_parameters(tool).get(name)) for name in tool.parameters.get("required", ())]
    return len(kinds) > 1 and set(kinds) == {"number"}


def is_named(tool: ToolInfo, parameter: str, fact: Fact) -> bool:
    if stems(parameter) in fact.labels:
        return True
    # "ticket T4" suits find-ticket(reference), whatever the one parameter is called.
    only = list(tool.parameters.get("required", ())) == [parameter]
    whole_result = fact.reference is not None and "." not in fact.reference
    if not only or fact.is_number or whole_result:
        return False
    return any(label <= stems(tool.name) for label in fact.labels)


def options(tool: ToolInfo, facts: Sequence[Fact], goal: str) -> list[Option]:
    """The ways to fill the tool's parameters, each from a different fact."""
    required = tool.parameters.get("required", ())
    choices: dict[str, list[Fact]] = {}
    free = []
    for name, schema in _parameters(tool).items():
        fitting = _fitting(tool, name, schema, facts, goal)
        named = [fact for fact in fitting if is_named(tool, name, fact)]
        prose = _kind(schema) == "string" and (tool.creates_tool or stems(name) & _PROSE)
        if name not in required:
            choices |= {name: named} if named else {}
        elif prose or (not fitting and _kind(schema) not in ("string", "number")):
            free.append(name)
        elif named and all(fact.used for fact in named):
            choices[name] = named + [f for f in fitting if not (f.used or f.reference)]
        else:
            choices[name] = named or fitting
    tries = itertools.islice(itertools.product(*choices.values()), 50 * _MOST_OPTIONS)
    distinct = (each for each in tries if len(set(each)) == len(each))
    return [
        Option(tool, dict(zip(choices, each, strict=True)), free)
        for each in itertools.islice(distinct, _MOST_OPTIONS)
    ]


def menu_schema(menu: Sequence[Option], may_decline: bool) -> Json:
    """A reply is `{"name": ..., "arguments": {...}}`, the form that small models are taught."""
    by_tool: dict[str, list[Json]] = {}
    for option in menu:
        fixed = {name: {"const": option.shown(name)} for name in option.given}
        every = _parameters(option.tool)
        arguments = {
            n: fixed.get(n) or _outline(every[n]) for n in every if n in (*fixed, *option.free)
        }
        by_tool.setdefault(option.tool.name, []).append(_exactly(arguments))
    if may_decline:
        by_tool[NO_TOOL] = [{"const": {}}]
    calls = [{"name": {"const": n}, "arguments": {"anyOf": each}} for n, each in by_tool.items()]
    return {"type": "object", "anyOf": list(map(_exactly, calls))}


def _exactly(properties: Mapping[str, Json]) -> Json:
    closed = {"required": list(properties), "additionalProperties": False}
    return {"type": "object", "properties": properties, **closed}


def _outline(schema: Json) -> Json:
    if _kind(schema) == "array":
        return {"type": "array", "items": _outline(schema.get("items")), "maxItems": 30}
    if _kind(schema) == "object":
        return {"type": "object", "additionalProperties": True}
    known = isinstance(schema, Mapping) and schema.get("type")
    return {"type": known or ["string", "number"]}


def _fitting(
    tool: ToolInfo, name: str, schema: Json, facts: Sequence[Fact], goal: str
) -> list[Fact]:
    if isinstance(schema, Mapping) and (allowed := schema.get("enum")):
        typed = [Fact(each, {stems(name)}) for each in allowed if mentions(goal, str(each))]
        known = [fact for fact in facts if fact.reference and fact.value in allowed]
        return typed + known or [Fact(each, set()) for each in allowed]
    kind = _kind(schema)
    if kind == "number":
        numbers = [fact for fact in facts if fact.is_number]
        if not names_an_id(name):
            return [fact for fact in numbers if not fact.is_id]
        return [
            f
            for f in numbers
            if f.is_id
            or len(facts) == 1
            or stems(name) in f.labels
            or any(label <= vocabulary(tool) for label in f.labels if not f.reference)
        ]
    if kind == "string":
        numbers = [fact for fact in facts if fact.is_number and stems(name) in fact.labels]
        return numbers + [fact for fact in facts if isinstance(fact.value, str)]
    wanted = {"array": list, "boolean": bool, "object": dict}.get(kind, object)
    return [fact for fact in facts if isinstance(fact.value, wanted)]


def _parameters(tool: ToolInfo) -> Mapping[str, Json]:
    parameters: Mapping[str, Json] = tool.parameters.get("properties", {})
    return parameters


def _kind(schema: Json) -> str:
    if not isinstance(schema, Mapping):
        return "any"
    if schema.get("anyOf"):
        return _kind(schema["anyOf"][0])
    kind = schema.get("type") or "any"
    kind = kind if isinstance(kind, str) else kind[0]
    return "number" if kind == "integer" else str(kind)
