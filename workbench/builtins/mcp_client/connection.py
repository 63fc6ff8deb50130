"""Holds the connection to one MCP server, on an event loop that all servers share."""

import json
import logging
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import wait
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import anyio
from anyio.from_thread import BlockingPortal
from mcp import Client, types
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError
from mcp.types.version import MODERN_PROTOCOL_VERSIONS

from planner.protocols import Json
from workbench.builtins.mcp_client.transport import Endpoint
from workbench.errors import ToolError

RETRY_SECONDS = 30.0
_MOST_PAGES = 100
_QUIET = logging.NullHandler()


@dataclass(frozen=True)
class Offer:
    """A tool as its server lists it."""

    name: str
    description: str
    parameters: Mapping[str, Json]


@dataclass(frozen=True)
class State:
    offers: tuple[Offer, ...] = ()
    problem: str | None = None


class Connection:
    def __init__(self, name: str, endpoint: Endpoint, portal: BlockingPortal) -> None:
        self.name, self.endpoint = name, endpoint
        self.state = State()
        self._portal = portal
        self._client: Client | None = None
        self._settled, self._starting = threading.Event(), threading.Lock()
        self._next_try: float | None = 0.0
        """None while a task holds, or is making, the connection."""
        self._session: anyio.CancelScope | None = None
        # The SDK logs tracebacks for faults that we report in words.
        for logger in ("mcp", "client"):
            logging.getLogger(logger).addHandler(_QUIET)

    def start(self) -> None:
        """Connects if it is time to. Nobody waits for a retry of a server that was down."""
        with self._starting:
            if self._next_try is not None and time.monotonic() >= self._next_try:
                self._next_try = None
                if not self.state.problem:
                    self._settled.clear()
                self._portal.start_task_soon(self._hold)

    def wait(self) -> None:
        self._settled.wait()

    def call(self, tool: str, args: Mapping[str, Json], check: Callable[[], None]) -> Json:
        """`check` raises when the caller has had enough, which cancels the call."""
        try:
            return self._attempt(tool, args, check)
        except ToolError as error:
            # A server that has forgotten our session did not act, so asking again is safe.
            if not isinstance(error.__cause__, SessionNotFoundError):
                raise
        self.start()
        self.wait()
        return self._attempt(tool, args, check)

    def _attempt(self, tool: str, args: Mapping[str, Json], check: Callable[[], None]) -> Json:
        if (client := self._client) is None:
            raise ToolError(self.state.problem or f"The MCP server '{self.name}' has gone.")
        timeout = self.endpoint.server.timeout
        deadline = time.monotonic() + timeout
        pending = self._portal.start_task_soon(partial(client.call_tool, tool, dict(args)))
        try:
            while not wait([pending], 0.1).done:
                check()
                if time.monotonic() > deadline:
                    raise ToolError(
                        f"The MCP server '{self.name}' did not answer '{tool}' in {timeout:g} s. "
                        f"To wait longer, set mcp_servers.{self.name}.timeout."
                    )
        finally:
            pending.cancel()
        try:
            result = pending.result()
        except Exception as error:
            if isinstance(error, ConnectionClosedError | SessionNotFoundError):
                self._drop(client)
            reason = self.endpoint.explain(error)
            raise ToolError(
                f"The MCP server '{self.name}' failed on '{tool}': {reason}."
            ) from error
        return _value(tool, result)

    def _drop(self, client: Client) -> None:
        """Ends a dead connection, so that the next use makes a new one."""
        if self._client is client and self._session:
            self._settled.clear()
            self._portal.call(self._session.cancel)
            self._settled.wait(self.endpoint.server.connect_timeout)

    async def _hold(self) -> None:
        timeout, connected = self.endpoint.server.connect_timeout, False
        error: Exception = TimeoutError(f"it did not answer in {timeout:g} s")
        changed = anyio.Semaphore(0)

        async def on_message(message: object) -> None:
            if isinstance(message, types.ToolListChangedNotification):
                changed.release()

        try:
            with anyio.move_on_after(timeout) as self._session:
                async with (
                    self.endpoint.transport() as transport,
                    Client(transport, message_handler=on_message, cache=None) as client,
                    anyio.create_task_group() as tasks,
                ):
                    tasks.start_soon(_listen, client, changed)
                    self.state = await _list(client)
                    self._session.deadline, self._client, connected = float("inf"), client, True
                    self._settled.set()
                    while True:
                        await changed.acquire()
                        self.state = await _list(client)
        except Exception as failure:
            error = failure
        finally:
            if not connected:
                self.state = State(
                    problem=f"The MCP server '{self.name}' is down: {self.endpoint.explain(error)}."
                    f" Check mcp_servers.{self.name} in workbench.yaml."
                )
            self._client = None
            self._next_try = 0.0 if connected else time.monotonic() + RETRY_SECONDS
            self._settled.set()


async def _list(client: Client) -> State:
    offers: list[Offer] = []
    cursor = None
    for _ in range(_MOST_PAGES if client.server_capabilities.tools else 0):
        page = await client.list_tools(cursor=cursor)
        offers += [
            Offer(t.name, t.description or t.title or "", t.input_schema) for t in page.tools
        ]
        if not (cursor := page.next_cursor):
            break
    return State(tuple(offers))


async def _listen(client: Client, changed: anyio.Semaphore) -> None:
    """A server of the newer protocol tells of changes only those who ask."""
    tools = client.server_capabilities.tools
    if tools and tools.list_changed and client.protocol_version in MODERN_PROTOCOL_VERSIONS:
        with suppress(MCPError, RuntimeError):
            async with client.listen(tools_list_changed=True) as events:
                async for _ in events:
                    changed.release()


def _value(tool: str, result: types.CallToolResult) -> Json:
    texts = [block.text for block in result.content if isinstance(block, types.TextContent)]
    text = "\n".join(texts)
    if result.is_error:
        raise ToolError(text or f"'{tool}' failed, and its server gave no reason.")
    if (structured := result.structured_content) is not None:
        # By convention, a value that is not an object travels as {"result": value}.
        boxed = isinstance(structured, dict) and structured.keys() == {"result"}
        return structured["result"] if boxed and not _spells(text, structured) else structured
    if len(texts) == len(result.content):
        return text
    return [
        each.model_dump(mode="json", by_alias=True, exclude_none=True) for each in result.content
    ]


def _spells(text: str, value: Json) -> bool:
    try:
        return bool(json.loads(text) == value)
    except (ValueError, RecursionError):
        return False
