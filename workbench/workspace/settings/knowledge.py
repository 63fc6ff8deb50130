"""The knowledge base."""

from typing import Literal, Self

from pydantic import Field, PositiveFloat, model_validator

from workbench.workspace.settings.section import Capability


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
