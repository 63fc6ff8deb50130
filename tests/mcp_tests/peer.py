"""An MCP server on the official SDK, for the client to talk to: stdio, or HTTP with `--http`."""

import os
import socket
import sys

import anyio
import uvicorn
from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import CallToolResult
from pydantic import BaseModel
from starlette.responses import Response

server = MCPServer("peer")


@server.tool()
def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


@server.tool(name="env.read")
def read_variable(name: str) -> dict[str, str | int | None]:
    return {"value": os.environ.get(name), "pid": os.getpid()}


class Line(BaseModel):
    price: float
    quantity: int = 1


@server.tool()
def total(lines: list[Line]) -> float:
    """Total the lines of an invoice."""
    return sum(line.price * line.quantity for line in lines)


@server.tool()
def fail() -> str:
    raise ToolError("no such ledger")


@server.tool()
async def hang() -> str:
    await anyio.sleep_forever()


@server.tool()
def die() -> str:
    os._exit(1)


@server.tool()
async def grow(ctx: Context) -> str:
    server.add_tool(lambda: "new", name="grown")
    await ctx.notify_tools_changed()
    return "grew"


@server.tool()
def echo(result: dict) -> CallToolResult:
    """Answers with the given result, as it is."""
    return CallToolResult.model_validate(result)


def serve_http():
    app = server.streamable_http_app()

    async def guarded(scope, receive, send):
        allowed = (b"authorization", b"Bearer open-sesame") in scope.get("headers", ())
        answer = app if allowed or scope["type"] != "http" else Response(status_code=401)
        await answer(scope, receive, send)

    listener = socket.create_server(("127.0.0.1", 0))
    print(listener.getsockname()[1], flush=True)
    uvicorn.Server(uvicorn.Config(guarded, log_level="error")).run([listener])


if __name__ == "__main__":
    serve_http() if "--http" in sys.argv else server.run()
