"""The agent's memory."""

from typing import Literal

from pydantic import Field, PositiveInt

from workbench.workspace.settings.section import Capability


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
