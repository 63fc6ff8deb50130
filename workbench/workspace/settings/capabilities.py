"""The settings of each group of built-in tools."""

from typing import Literal, Self

from pydantic import (
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

from workbench.workspace.settings.section import Capability


class FilesSettings(Capability):
    max_file_size_bytes: PositiveInt = 10 * 2**20
    """The largest file that is read, searched or written. `bash` has the sandbox's limits."""
    timeout_seconds: float = Field(default=30, gt=0, le=86_400)
    """For one command or one search."""
    max_results: PositiveInt = 10_000
    """Names or lines in one result. More is an error, as a cut list would pass for the whole."""
    denied_commands: tuple[str, ...] = ("rm", "sudo", "kill")
    """A program, or a program and its first arguments."""
    network: bool = False
    """Whether `bash` may open connections."""


class WebSettings(Capability):
    timeout: float = Field(default=30, gt=0, le=86_400)
    """Seconds for a whole fetch or search, redirects included."""
    max_bytes: PositiveInt = 5 * 2**20
    """The largest response, once it is unpacked."""
    max_redirects: NonNegativeInt = 5
    allow_private: bool = False
    """Whether `web_fetch` may reach every address that is not public."""
    private_hosts: tuple[str, ...] = ()
    """Those that it may reach all the same: a host, a host:port or a network."""
    search_provider: Literal["brave", "tavily", "searxng", "duckduckgo"] | None = None
    """Unset, it is the first whose variable is set. DuckDuckGo is never picked that way."""
    search_url: str | None = None
    """The provider's base URL, in place of its usual one."""

    @field_validator("private_hosts")
    @classmethod
    def _not_urls(cls, entries: tuple[str, ...]) -> tuple[str, ...]:
        if any("://" in entry or "*" in entry for entry in entries):
            raise ValueError("each is a host, a host:port or a network, with no scheme and no *")
        return entries

    @model_validator(mode="after")
    def _url_has_a_provider(self) -> Self:
        # Otherwise whichever key happens to be set would be sent there.
        if self.search_url and not self.search_provider:
            raise ValueError("search_url needs a search_provider")
        return self


class TodoSettings(Capability):
    max_todos: PositiveInt = 100


class PlanningSettings(Capability):
    approval: Literal["auto", "manual"] = "auto"
    """With `manual`, plan_execute parks its run until `workbench resume --approve`."""
    on_failure: Literal["stop", "replan"] = "stop"
    max_replans: NonNegativeInt = 2


class MemorySettings(Capability):
    backend: Literal["filesystem", "database"] | None = None
    """Unset, it is the database if there is a database URL. With no URL, that is SQLite."""
    max_file_size_bytes: PositiveInt = 100 * 1024
    max_entries: PositiveInt = 200
    """Files for one user and topic."""
    max_depth: int = Field(default=2, ge=1, le=16)
    """Names in a path: 2 allows notes/today.md."""
    auto_load_on_turn: bool = True
    """Whether MEMORY.md and working memory go into prompts. Core identity always does."""
    auto_load_max_lines: PositiveInt = 200
    """For core identity, MEMORY.md and working memory together."""


class KnowledgeSettings(Capability):
    index: Literal["auto", "faiss", "qdrant", "none"] = "auto"
    """What searches by meaning. `auto` is Qdrant if it has a URL, else FAISS if installed."""
    qdrant_url: str | None = None
    """A Qdrant server. Without one, `index: qdrant` runs in this process's memory."""
    qdrant_prefix: str | None = Field(default=None, pattern=r"^[\w-]{1,100}$")
    """How the names of this workspace's collections begin."""
    passage_size: int = Field(default=800, ge=100, le=20_000)
    """The most characters in one passage."""
    max_file_mb: PositiveFloat = 50

    @model_validator(mode="after")
    def _only_a_server(self) -> Self:
        if self.qdrant_url is not None and not self.qdrant_url.startswith(("http://", "https://")):
            raise ValueError(
                "qdrant_url must start with http:// or https://. A folder is not accepted, "
                "because Qdrant stores pickles there"
            )
        return self
