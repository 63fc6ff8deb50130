"""The file and shell tools."""

from pydantic import Field, PositiveInt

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
