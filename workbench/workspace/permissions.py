"""What a tool may touch. Internal."""

from typing import Literal

from pydantic import BaseModel, ConfigDict


class Permissions(BaseModel):
    """The `permissions` block of a Skill.md. Everything is denied by default."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    files: Literal["none", "read", "write"] = "none"
    """Access to the work folder."""
    network: bool = False
    env: tuple[str, ...] = ()
    """The only environment variables that it sees."""
    tools: tuple[str, ...] = ()
    """Other tools that it may call through `ctx`."""
    model: bool = False
    """Whether it may call the model through `ctx`."""

    def grants(self) -> list[str]:
        """One short phrase per right, such as `files: read` or `env: TOKEN`."""
        return [
            *([f"files: {self.files}"] if self.files != "none" else []),
            *(["network"] if self.network else []),
            *(f"env: {name}" for name in self.env),
            *(f"tools: {name}" for name in self.tools),
            *(["model"] if self.model else []),
        ]

    def widened_from(self, old: "Permissions") -> list[str]:
        """The grants that `old` did not give."""
        had = set(old.grants()) | ({"files: read"} if old.files == "write" else set())
        return [grant for grant in self.grants() if grant not in had]
