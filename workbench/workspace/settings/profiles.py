"""Named ways to run the agent."""

from typing import Any

from pydantic import Field, PositiveInt

from workbench.workspace.settings.section import Section


class Hook(Section):
    tool: str
    args: dict[str, Any] = Field(default_factory=dict)
    """`{{response}}` in any text stands for the run's answer, and `{{goal}}` for its goal."""


class Hooks(Section):
    before_run: tuple[Hook, ...] = ()
    after_run: tuple[Hook, ...] = ()


class Profile(Section):
    model: str | None = None
    instructions: str = ""
    tools: tuple[str, ...] | None = None
    """The only tools that it may call. Without the key, all of them."""
    temperature: float | None = Field(default=None, ge=0, le=2)
    max_tool_rounds: PositiveInt | None = None
    hooks: Hooks = Field(default_factory=Hooks)
