"""Decides whether a model is sent the JSON schema of its reply."""

import re

from planner.protocols import Json
from workbench.models.target import Target

# By name, since resellers and proxies serve these models with the same limit.
_ONLY_LISTED_KEYS = re.compile(r"anthropic|claude|gemini", re.IGNORECASE)


def can_follow(target: Target, schema: Json) -> bool:
    """Claude and Gemini write only the keys that a schema lists, and may not say so.

    Held to an object of free keys, such as a new tool's `args`, they could send only `{}`.
    """
    if target.options.structured_output is not None:
        return target.options.structured_output
    return not (_ONLY_LISTED_KEYS.search(target.model) and _has_free_keys(schema))


def _has_free_keys(schema: Json) -> bool:
    if isinstance(schema, list):
        return any(map(_has_free_keys, schema))
    if not isinstance(schema, dict):
        return False
    kind = schema.get("type")
    is_object = kind == "object" or (isinstance(kind, list) and "object" in kind)
    others = schema.get("additionalProperties", not schema.get("properties"))
    return (is_object and others is not False) or _has_free_keys(list(schema.values()))
