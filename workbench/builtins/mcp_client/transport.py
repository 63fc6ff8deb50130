"""Reaches one MCP server, over a child's pipes or HTTP, and says why it could not."""

import os
import shlex
import shutil
import tempfile
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

import httpx2
from mcp import StdioServerParameters, stdio_client
from mcp.client import Transport
from mcp.client.streamable_http import streamable_http_client

from workbench.errors import ToolError
from workbench.runs.secrets import redact
from workbench.workspace.display import one_line
from workbench.workspace.settings.mcp import VARIABLE, McpServer


@dataclass
class Endpoint:
    server: McpServer
    root: Path
    variables: Mapping[str, str]
    marks: Mapping[str, str]
    """Added to a child's environment."""
    _last_words: str = ""

    @asynccontextmanager
    async def transport(self) -> AsyncIterator[Transport]:
        self._last_words = ""
        if missing := [name for name in self.server.variables() if name not in self.variables]:
            raise ToolError(f"{missing[0]} is not set in the environment or in .env")
        if self.server.url:
            async with self._http() as http:
                yield streamable_http_client(self._filled(self.server.url), http_client=http)
            return
        with tempfile.TemporaryFile("a+") as log:
            try:
                yield stdio_client(self._program(), log)
            finally:
                self._keep_last_line(log)

    def explain(self, error: BaseException) -> str:
        """The cause in a line, with no secret in it."""
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        cause = str(error) or type(error).__name__
        if isinstance(error, OSError) and error.filename:
            cause = f"{error.filename}: {error.strerror}"
        text = ". ".join(each.rstrip(".") for each in (cause, self._last_words) if each)
        used = {n: self.variables[n] for n in self.server.variables() if n in self.variables}
        return one_line(redact(text, used)[0], 500)

    def _filled(self, text: str) -> str:
        return VARIABLE.sub(lambda match: self.variables[match[1]], text)

    def _http(self) -> httpx2.AsyncClient:
        async def note_refusal(response: httpx2.Response) -> None:
            # The SDK reports a refusal without its status.
            if response.request.method == "POST":
                refused = f"It answered HTTP {response.status_code} {response.reason_phrase}"
                self._last_words = refused if response.is_error else ""

        return httpx2.AsyncClient(
            headers={name: self._filled(value) for name, value in self.server.headers.items()},
            # A stream of notifications may be silent for ever. Calls have their own deadline.
            timeout=httpx2.Timeout(self.server.connect_timeout, read=None),
            event_hooks={"response": [note_refusal]},
        )

    def _program(self) -> StdioServerParameters:
        command, folder = self.server.command or "", self.root / self._filled(self.server.cwd)
        whole = self._filled(command)
        is_program = shutil.which(whole) or (folder / whole).is_file()
        words = [command] if is_program else shlex.split(command)
        program, *args = map(self._filled, [*words, *self.server.args])
        env = {name: self._filled(value) for name, value in self.server.env.items()}
        return StdioServerParameters(
            command=program, args=args, env={**env, **self.marks}, cwd=folder
        )

    def _keep_last_line(self, log: TextIO) -> None:
        size = os.fstat(log.fileno()).st_size
        tail = os.pread(log.fileno(), 8192, max(0, size - 8192)).decode(errors="replace")
        if lines := tail.strip().splitlines():
            self._last_words = f"Its last words: {lines[-1]}"
