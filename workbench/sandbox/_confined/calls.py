"""A warm worker's loop: load the tool once, then answer one call after another."""

import contextlib
import importlib
import inspect
import json
import os
import socket
import sys
import threading
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from . import failures, wire
from .conversion import ArgumentBinder
from .wire import WorkerJob

_encode = json.JSONEncoder(allow_nan=False, ensure_ascii=False).encode


class ToolContext:
    """The `ctx` of one call. The main process decides on each request and carries it out."""

    def __init__(self, channel: socket.socket) -> None:
        self._channel: socket.socket | None = channel
        self._lock = threading.Lock()

    def call(self, name: str, args: Mapping[str, Any] | None = None) -> Any:
        """Calls a tool that is listed under `permissions.tools`."""
        if not isinstance(name, str) or not isinstance(args, Mapping | None):
            raise TypeError("ctx.call takes a tool's name and a dict of arguments")
        return self._ask({"call": name, "args": dict(args or {})})

    def complete(self, prompt: str, system: str | None = None) -> str:
        """Asks the model. Needs `permissions.model`."""
        if not isinstance(prompt, str) or not isinstance(system, str | None):
            raise TypeError("ctx.complete takes text")
        return str(self._ask({"complete": prompt, "system": system}))

    def _ask(self, request: object) -> Any:
        with self._lock:
            if self._channel is None:
                raise failures.ToolError("This ctx belongs to a call that has ended.")
            self._channel.sendall(wire.frame(_encode(request).encode()))
            reply = wire.receive(self._channel)
        if "error" in reply:
            raise failures.ToolError(reply["error"])
        return reply["value"]

    def _expire(self) -> None:
        with self._lock:
            self._channel = None


def serve(job: WorkerJob, channel: socket.socket) -> None:
    pid = os.getpid()
    tool: Callable[..., Any] | None = None
    while True:
        try:
            args = wire.receive(channel)
        except EOFError:
            return
        context = ToolContext(channel)
        try:
            os.chdir(job.files)
            if tool is None:
                loaded = importlib.import_module("tool").tool
                tool, binder = loaded, ArgumentBinder(loaded, job.task["older_form"])
            positional, named = binder.bind(args, context)
            value = tool(*positional, **named)
            reply = _result(_await(value) if inspect.isawaitable(value) else value)
        except BaseException as error:
            # After an ordinary exception in a loaded tool, the process can be reused.
            sound = tool is not None and isinstance(error, Exception)
            spent = not sound or isinstance(error, MemoryError)
            message = f"failed: {failures.explain(error, job)}"
            frames = failures.frames(error, job.task["folder"])
            reply = wire.encode({"error": message, "frames": frames, "spent": spent})
        if os.getpid() != pid:
            return  # A child that the tool forked must not answer as well.
        context._expire()
        flush()
        channel.sendall(reply)


def flush() -> None:
    for stream in (sys.__stdout__, sys.__stderr__):
        if stream:
            with contextlib.suppress(OSError, ValueError):
                stream.flush()


def _await(value: Awaitable[Any]) -> Any:
    import asyncio

    async def result() -> Any:
        return await value

    return asyncio.run(result())


def _result(value: Any) -> bytes:
    try:
        return wire.frame(_encode({"value": value}).encode())
    except (TypeError, ValueError, RecursionError) as error:
        return wire.encode({"error": f"{failures.not_json(error)}.", "spent": False})
