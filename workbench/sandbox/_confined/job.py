"""All that a new worker is told: what to run, what it may reach, and its limits."""

from typing import Any, Literal, NamedTuple

MEGABYTE = 1 << 20


class Job(NamedTuple):
    kind: Literal["call", "pytest", "command"]
    task: dict[str, Any]
    """What that kind needs: the tool's folder, the tests' folder, or a command line."""
    landlock: int
    """The version of Landlock to use. With 0 the job runs unconfined."""
    files: str
    file_access: str
    network: bool
    variables: dict[str, str]
    readable: list[str]
    scratch: str
    """A private folder for temporary files, which the keeper makes and removes."""
    memory_mb: int
    file_mb: int
    processes: int
    threads: int

    @property
    def writable(self) -> list[str]:
        return [self.scratch, *([self.files] if self.file_access == "write" else [])]
