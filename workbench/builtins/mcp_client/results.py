"""Turns the result of an MCP tool into a step's value, losing none of its content."""

import base64
import json
import re
from collections.abc import Callable
from contextlib import suppress

from mcp import types

from planner.protocols import Json
from planner.references import as_text
from workbench.errors import ToolError
from workbench.workspace.loading.text import FileError, decode_bytes

CONTENT = "_content"
"""The field that holds the other content blocks of a structured result."""

# The formats that model providers accept.
_IMAGE = re.compile(r"image/(png|jpeg|gif|webp)")
_TEXT = re.compile(r"text/.*|.*[/+](json|xml|yaml)")


def to_value(tool: str, result: types.CallToolResult, add_notice: Callable[[Json], None]) -> Json:
    """The structured content if there is any, else the text, else the list of content blocks.

    Blocks that add to a structured value go in its CONTENT field, or to `add_notice` if it is a
    list or a scalar and so cannot take a field.
    """
    blocks = [_block(each) for each in result.content]
    texts = [block["text"] for block in blocks if block["type"] == "text"]
    structured = result.structured_content
    if result.is_error:
        parts = [each.get("resource", each) for each in _additions(blocks, structured)]
        lines = [part.get("text") or part.get("uri") or f"({part['type']})" for part in parts]
        reason = "\n".join(lines if structured is None else [*lines, as_text(structured)])
        raise ToolError(reason or f"'{tool}' failed, and its server gave no reason.")
    if structured is None:
        return "\n".join(texts) if len(texts) == len(blocks) else blocks
    # By convention, a value that is not an object is wrapped as {"result": value}.
    wrapped = isinstance(structured, dict) and structured.keys() == {"result"}
    value = structured
    if wrapped and _canonical("\n".join(texts)) != _canonical(structured):
        value = structured["result"]
    if additions := _additions(blocks, value):
        if isinstance(value, dict) and CONTENT not in value:
            return {**value, CONTENT: additions}
        add_notice(additions)
    return value


def _additions(blocks: list[Json], value: Json) -> list[Json]:
    """The blocks that do not just repeat `value`, or one of its items, as text."""
    known = set(map(_canonical, [value, *(value if isinstance(value, list) else ())]))
    known.add(_canonical(""))
    return [b for b in blocks if b["type"] != "text" or _canonical(b["text"]) not in known]


def _canonical(value: Json) -> str:
    """One spelling for a value and for any JSON text of it."""
    with suppress(TypeError, ValueError, RecursionError):
        value = json.loads(value)
    # 1 and 1.0 are the same JSON number.
    return json.dumps(json.loads(json.dumps(value), parse_int=float), sort_keys=True)


def _block(content: types.ContentBlock) -> Json:
    """The protocol's own fields, and with binary data those that a model can use."""
    block = content.model_dump(mode="json", by_alias=True, exclude_none=True)
    if "data" in block:
        return {**_describe(block, "data"), **block}
    if "blob" in (resource := block.get("resource", {})):
        return {**block, "resource": {**_describe(resource, "blob"), **resource}}
    return block


def _describe(fields: Json, key: str) -> dict[str, str]:
    kind = fields.get("mimeType", "").partition(";")[0].strip().lower()
    try:
        data = base64.b64decode(fields[key])
    except ValueError:
        return {"note": f"The field {key} is not valid base64."}
    if _IMAGE.fullmatch(kind):
        return {"type": "image", "url": f"data:{kind};base64,{base64.b64encode(data).decode()}"}
    if _TEXT.fullmatch(kind):
        with suppress(FileError):
            decoded = decode_bytes(data, key)
            return {"text": decoded.text, **({"note": decoded.notice} if decoded.guessed else {})}
    return {
        "note": f"{len(data):,} bytes of {kind or 'binary data'}, as base64 in the field {key}. "
        "Pass that field to a tool by reference."
    }
