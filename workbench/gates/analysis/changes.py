"""What a proposal changes for its callers, and what it can reach through other tools."""

import json
from collections.abc import Iterator, Mapping

from planner.names import canonical
from planner.protocols import Json
from workbench.catalog.spec import ToolSpec
from workbench.gates.analysis.callees import callees, direct_callees
from workbench.gates.context import GateContext, ToolVersion
from workbench.workspace.permissions import Permissions


def widened(context: GateContext) -> tuple[str, ...]:
    """For a new tool, every grant is one that no live version has."""
    before = _effective_permissions(context.old) if context.old else Permissions()
    return tuple(_effective_permissions(context.new).widened_from(before))


def _effective_permissions(version: ToolVersion) -> Permissions:
    """A plan calls its steps' tools, and a prompt the model, with no need to declare it."""
    if not (spec := version.spec):
        return Permissions()
    implied = {
        "tools": tuple(direct_callees(spec, version.folder)),
        "model": spec.permissions.model or spec.type == "prompt",
    }
    return spec.permissions.model_copy(update=implied)


def reaches(context: GateContext) -> dict[str, tuple[str, ...]]:
    powers = {key: each.powers for key, each in context.services.catalog.builtins.items()}
    return {
        name: (*spec.grants(), *powers.get(canonical(name), ()))
        for name, spec in context.once(callees).items()
    }


def signature_changes(context: GateContext) -> tuple[str, ...]:
    old, new = context.old and context.old.spec, context.new.spec
    return tuple(_differences(old, new)) if old and new else ()


def _differences(old: ToolSpec, new: ToolSpec) -> Iterator[str]:
    if old.type != new.type:
        yield f"the type changes from {old.type} to {new.type}"
    if old.pinned != new.pinned:
        yield "it is now pinned in every prompt" if new.pinned else "it is no longer pinned"
    before, after = _parameters(old), _parameters(new)
    for name in before | after:
        if name not in after:
            yield f"{name} is removed"
        elif name not in before:
            yield f"{name} is added ({after[name]})"
        elif before[name] != after[name]:
            yield f"{name} changes from ({before[name]}) to ({after[name]})"
    if (was := _shape(old.returns or {})) != (now := _shape(new.returns or {})):
        yield f"the result changes from {was} to {now}"


def _parameters(spec: ToolSpec) -> dict[str, str]:
    described = {}
    for name, schema in spec.parameters.get("properties", {}).items():
        default = f"default {json.dumps(schema['default'])}" if "default" in schema else "optional"
        need = "required" if name in spec.parameters.get("required", ()) else default
        described[name] = f"{_shape(schema)}, {need}"
    if spec.parameters.get("additionalProperties", True) is not False:
        described["**kwargs"] = "any other argument"
    return described


def _shape(schema: Mapping[str, Json] | bool) -> str:
    if isinstance(schema, bool):
        return "any"
    if "enum" in schema:
        return " | ".join(map(json.dumps, schema["enum"]))
    if "anyOf" in schema:
        return " | ".join(map(_shape, schema["anyOf"]))
    kind = schema.get("type", "any")
    shape = kind if isinstance(kind, str) else " | ".join(kind)
    if inside := schema.get("items") or schema.get("additionalProperties"):
        shape += f" of {_shape(inside)}"
    if fields := schema.get("properties"):
        shape += " {" + ", ".join(f"{name}: {_shape(it)}" for name, it in fields.items()) + "}"
    return shape
