"""Finds the tool that a name means in a scope, or says why it cannot be called."""

from collections.abc import Callable, Iterable, Sequence, Set
from typing import TYPE_CHECKING, Protocol

from planner.errors import Parked
from planner.names import CONTROL_STEPS, canonical, did_you_mean
from workbench.catalog.spec import Tool, ToolSpec
from workbench.errors import ToolError
from workbench.runs.scope import Scope

if TYPE_CHECKING:
    from workbench.catalog.registry import Catalog


class Rejection(Protocol):
    @property
    def tool(self) -> str: ...
    @property
    def reason(self) -> str: ...


class StagedTools(Protocol):
    """What a run needs to know about proposals."""

    def staged_spec(self, name: str) -> ToolSpec | None: ...
    def rejection(self, name: str) -> str | None: ...
    def rejections(self) -> Sequence[Rejection]: ...


class ToolLookup:
    def __init__(
        self, catalog: "Catalog", proposals: Callable[[], StagedTools], delegating: Set[str]
    ) -> None:
        """`delegating` names the tools that a sub-agent never gets."""
        self._catalog, self._proposals, self._delegating = catalog, proposals, delegating

    def resolve(self, name: str, scope: Scope) -> Tool:
        """The live tool. Raises Parked if it is only staged."""
        found = self.find(name, scope)
        if isinstance(found, ToolSpec):
            raise Parked("review", found.name, scope.path)
        return found

    def find(self, name: str, scope: Scope) -> Tool | ToolSpec:
        """The live tool, else the spec of the staged one. ToolError says why there is neither."""
        catalog = self._catalog
        tool = catalog.get(name)
        if not self.allows(tool.name if tool else name, scope) and tool:
            raise self._not_allowed(tool.name, scope)
        if tool and tool.state == "live":
            return tool
        if staged := self.staged_spec(name):
            if not self.allows(name, scope):
                raise self._not_allowed(staged.name, scope)
            return staged
        # A promotion may have landed between the two lookups.
        if (tool := catalog.get(name)) and tool.state == "live":
            return self.find(name, scope)
        if tool:
            raise ToolError(f"The tool '{tool.name}' is {tool.state}: {tool.problem}")
        if (reason := self._proposals().rejection(name)) is not None:
            raise ToolError(_rejected(name, reason))
        if catalog.reserved(name) and canonical(name) not in CONTROL_STEPS:
            raise ToolError(f"The built-in tool '{name}' is switched off in workbench.yaml.")
        listed = catalog.tools()
        for each in listed:
            # An MCP server that is down is one entry, whose name begins those of its tools.
            down = each.source == "mcp" and each.problem
            if down and canonical(name).startswith(f"{canonical(each.name)}-"):
                raise ToolError(f"'{name}' cannot be called: {each.problem}")
        known = [each.name for each in listed if self.allows(each.name, scope)]
        raise ToolError(f"There is no tool '{name}'.{did_you_mean(name, known)}")

    def staged_spec(self, name: str) -> ToolSpec | None:
        return self._proposals().staged_spec(name)

    def is_live(self, name: str) -> bool:
        tool = self._catalog.get(name)
        return tool is not None and tool.state == "live"

    def staged(self, names: Iterable[str], scope: Scope) -> list[ToolSpec]:
        """Those of the names that have no live tool and wait for review."""
        new = (name for name in names if self.allows(name, scope) and not self._catalog.get(name))
        return [spec for name in new if (spec := self._proposals().staged_spec(name))]

    def rejections(self) -> list[str]:
        return [_rejected(each.tool, each.reason) for each in self._proposals().rejections()]

    def allows(self, name: str, scope: Scope) -> bool:
        name = canonical(name)
        if scope.sub_agent and name in self._delegating:
            return False
        return scope.allowed is None or name in scope.allowed

    def _not_allowed(self, name: str, scope: Scope) -> ToolError:
        if scope.allowed is None or canonical(name) in scope.allowed:
            return ToolError(
                f"'{name}' is not allowed: a sub-agent cannot start agents of its own."
            )
        tools = {key: self._catalog.get(key, remote=False) for key in scope.allowed}
        allowed = ", ".join(sorted(it.name if it else key for key, it in tools.items())) or "none"
        return ToolError(f"'{name}' is not allowed here. The allowlist holds: {allowed}.")


def _rejected(name: str, reason: str) -> str:
    return f"The reviewer rejected '{canonical(name)}': {reason[:1000]}"
