"""The web tools."""

from typing import Literal, Self

from pydantic import Field, NonNegativeInt, PositiveInt, field_validator, model_validator

from workbench.workspace.settings.section import Capability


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
