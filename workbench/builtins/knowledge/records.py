"""The lines of the log."""

import hashlib
import json
from datetime import UTC, datetime
from typing import Annotated, Literal

from pydantic import BaseModel, Field

VERSION = 1


def digest(*values: object) -> str:
    return hashlib.sha256(json.dumps(values).encode()).hexdigest()[:16]


class Piece(BaseModel, frozen=True, defer_build=True):
    """A stretch of a document, short enough to be one result."""

    text: str
    heading: str = ""
    page: int | None = None


class _Record(BaseModel, frozen=True, defer_build=True):
    version: int = VERSION
    at: str = Field(default_factory=lambda: datetime.now(UTC).isoformat(timespec="seconds"))


class Document(_Record, frozen=True):
    """Replaces any earlier record of its path. One line holds it all, so it is never half there."""

    kind: Literal["document"] = "document"
    path: str
    """From the workspace's root if it lies within, so that the workspace can move."""
    sha256: str
    passage_size: int
    passages: list[Piece]

    @property
    def key(self) -> str:
        return f"document {self.path}"


class Removal(_Record, frozen=True):
    kind: Literal["removal"] = "removal"
    path: str

    @property
    def key(self) -> str:
        return f"document {self.path}"


class Note(_Record, frozen=True):
    kind: Literal["note"] = "note"
    owner: str = ""
    """`USER/TOPIC`, or empty when neither was given."""
    source: str = "agent"
    tags: list[str] = []
    content: str

    @property
    def key(self) -> str:
        return f"note {digest(self.owner, self.source, sorted(self.tags), self.content)}"


Entry = Document | Note
Record = Annotated[Document | Removal | Note, Field(discriminator="kind")]
