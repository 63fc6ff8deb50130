"""Tools and their results, in MCP's terms."""

import json
import re
from collections.abc import Iterable

from mcp import types

from planner.protocols import Json
from planner.references import as_text
from workbench.catalog.spec import Tool

_UNSENDABLE = re.compile("[\ud800-\udfff]")


def is_served(tool: Tool) -> bool:
    """The other built-ins, and other servers' tools, would be powers that no review granted."""
    return tool.source == "workspace" or (tool.source, tool.name) == ("builtin", "create-tool")


def listing(tools: Iterable[Tool]) -> types.ListToolsResult:
    live = (tool for tool in tools if tool.state == "live" and is_served(tool))
    return types.ListToolsResult(tools=[_described(tool) for tool in live])


def success(value: Json) -> types.CallToolResult:
    if _UNSENDABLE.search(text := as_text(value)):
        value = json.loads(_sendable(json.dumps(value, ensure_ascii=False)))
    structured = value if isinstance(value, dict) else {"result": value}
    return types.CallToolResult(content=[_text(text)], structured_content=structured)


def failure(message: str) -> types.CallToolResult:
    return types.CallToolResult(content=[_text(message)], is_error=True)


def _text(text: str) -> types.TextContent:
    return types.TextContent(type="text", text=_sendable(text))


def _sendable(text: str) -> str:
    """Half a surrogate pair, as in an undecodable file name, would end the SDK's writer."""
    return _UNSENDABLE.sub("\ufffd", text)


def _described(tool: Tool) -> types.Tool:
    assert tool.spec is not None
    # The body of an instruction or a prompt is what a call returns or sends.
    notes = tool.spec.body if tool.type in ("python", "plan") else ""
    description = f"{tool.description}\n\n{notes.removeprefix(tool.description).strip()}"
    schema = {key: each for key, each in tool.parameters.items() if not key.startswith("x-")}
    return types.Tool(
        name=tool.name,
        description=_sendable(description.strip()),
        input_schema={"properties": {}, **schema},
        annotations=_annotations(tool),
        _meta={"workbench/digest": tool.digest, "workbench/reviewed": tool.reviewed},
    )


def _annotations(tool: Tool) -> types.ToolAnnotations | None:
    """Hints only where the sandbox enforces them: a tool that calls others may do anything."""
    assert tool.spec is not None
    may = tool.spec.permissions
    if tool.source != "workspace" or tool.type == "plan" or may.tools:
        return None
    return types.ToolAnnotations(
        read_only_hint=may.files != "write" and not may.network,
        open_world_hint=may.network or may.model or tool.type == "prompt",
    )
