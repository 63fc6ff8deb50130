"""MCP servers whose tools join the catalog."""

import re
from typing import Annotated, Literal, Self

from pydantic import Field, PositiveFloat, StringConstraints, field_validator, model_validator

from workbench.workspace.settings.section import Section

VARIABLE = re.compile(r"\$\{([A-Za-z_][A-Za-z0-9_]*)\}")


class McpServer(Section):
    """A program to start, or a URL. `${NAME}` in any text is a variable of the environment."""

    command: str | None = None
    args: tuple[str, ...] = ()
    env: dict[str, str] = Field(default_factory=dict)
    """All that the program gets, beyond PATH, HOME and the like."""
    cwd: str = "."
    """Relative to the workspace."""
    url: str | None = None
    """A streamable HTTP endpoint."""
    headers: dict[str, str] = Field(default_factory=dict)
    type: Literal["stdio", "http", "streamable-http"] | None = None
    """Accepted so that another client's entry can be pasted. `command` or `url` decides."""
    enabled: bool = True
    prefix: Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_-]{0,32}$")] | None = None
    """Goes before each tool's name. The server's name unless set; empty for none."""
    tools: tuple[str, ...] | None = None
    """Only these of its tools, by the server's names for them."""
    connect_timeout: PositiveFloat = 30
    timeout: PositiveFloat = 120
    """Seconds for one call."""

    @model_validator(mode="after")
    def _one_transport(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError("give either `command` or `url`")
        if self.url and not self.url.startswith(("http://", "https://", "${")):
            raise ValueError("`url` must start with http:// or https://")
        others = {"args", "env", "cwd"} if self.url else {"headers"}
        if stray := sorted(others & self.model_fields_set):
            raise ValueError(f"`{stray[0]}` does not go with `{'url' if self.url else 'command'}`")
        return self

    def variables(self) -> tuple[str, ...]:
        """The names of the variables that it uses."""
        texts = [self.command or "", self.cwd, self.url or "", *self.args]
        texts += [*self.env.values(), *self.headers.values()]
        return tuple(sorted({name for text in texts for name in VARIABLE.findall(text)}))


class McpSettings(Section):
    """MCP servers whose tools join the catalog."""

    mcp_servers: dict[str, McpServer] = Field(default_factory=dict)

    @field_validator("mcp_servers")
    @classmethod
    def _plain_names(cls, servers: dict[str, McpServer]) -> dict[str, McpServer]:
        for name in servers:
            if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,31}", name):
                raise ValueError(f"'{name}' must be up to 32 letters, digits, '-' and '_'")
        return servers
