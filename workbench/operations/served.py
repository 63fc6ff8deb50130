"""The tools that are offered to other agents."""

import threading
from collections.abc import Callable

from planner.protocols import Json
from workbench.catalog.spec import Tool
from workbench.errors import ToolError
from workbench.runs.records import Progress, RunRequest
from workbench.runs.runner import RunCallbacks
from workbench.runs.scope import Shutdown
from workbench.wiring import Parts


class ServedTools:
    def __init__(self, parts: Parts, defaults: RunRequest) -> None:
        self._parts, self._defaults = parts, defaults

    def instructions(self) -> str:
        return self._parts.templates.render("mcp/instructions.j2").strip()

    def tools(self) -> list[Tool]:
        tools = self._parts.catalog.tools(remote=False)
        return [tool for tool in tools if tool.state == "live" and _is_served(tool)]

    def call(
        self, name: str, args: dict[str, Json], progress: Progress | None, stop: threading.Event
    ) -> Json:
        """Raises ToolError, also when `stop` is set before the call ends."""
        if (tool := self._parts.catalog.get(name)) and not _is_served(tool):
            raise ToolError(f"'{name}' is not served. Only workspace tools and create-tool are.")
        callbacks = RunCallbacks(progress, stop=stop)
        try:
            return self._parts.runner.call(name, args, self._defaults, callbacks)
        except Shutdown:
            raise ToolError("The call was cancelled.") from None

    def start(self, changed: Callable[[], object]) -> Callable[[], None]:
        """Warms the sandbox, and reports each change to a tool until the result is called."""
        parts = self._parts

        def report(name: str) -> None:
            changed()
            if (tool := parts.catalog.get(name, remote=False)) and tool.problem:
                parts.notify(f"{tool.name} is {tool.state}: {tool.problem}")

        unsubscribe = parts.catalog.subscribe(report)
        parts.sandbox.preload()
        return unsubscribe


def _is_served(tool: Tool) -> bool:
    """The other built-ins, and other servers' tools, would grant powers that nobody reviewed."""
    return tool.source == "workspace" or (tool.source, tool.name) == ("builtin", "create-tool")
