"""What a tool may touch."""

import re
from typing import Literal

from pydantic import ConfigDict, field_validator

from workbench.workspace.formats.validation import YamlModel


class Permissions(YamlModel):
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

    @field_validator("files", mode="before")
    @classmethod
    def _false_is_none(cls, value: object) -> object:
        return "none" if value is False else value

    @field_validator("env", "tools")
    @classmethod
    def _split_names(cls, given: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(name for each in given for name in re.findall(r"[^,\s]+", each))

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
