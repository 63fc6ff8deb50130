"""Limits on confined code."""

from pydantic import Field

from workbench.workspace.settings.section import Section


class SandboxSettings(Section):
    """Limits on confined code."""

    memory_mb: int = Field(default=2048, ge=64)
    """Memory for a tool and its children together."""
    processes: int = Field(default=64, ge=1)
    """Processes that a tool may have at once, itself included."""
    threads: int = Field(default=256, ge=1)
    """Threads that those processes may have between them."""
    output_mb: float = Field(default=16, gt=0)
    """The size of one call's result, and of what it prints."""
    file_mb: int = Field(default=1024, ge=1)
    """The largest file that a tool may write."""
    ctx_calls: int = Field(default=1000, ge=1)
    """Uses of `ctx` in one call. Their time does not count toward the tool's timeout."""
    test_timeout: float = Field(default=120, gt=0)
    """Seconds for one run of a tool's tests."""
    workers: int = Field(default=16, ge=1)
    """Calls that run at once, and idle workers that are kept warm."""
    idle_seconds: float = Field(default=300, gt=0)
    """How long an unused worker is kept."""
    allow_unconfined: bool = False
    """Where the platform cannot confine, run unreviewed code all the same."""
