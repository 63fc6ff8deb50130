"""Where a memory is on disk, and which names in it mean something."""

from pathlib import Path

from workbench.runs.scope import namespace
from workbench.workspace.paths import Workspace

INDEX = "MEMORY.md"
WORKING = "working/WORKING_MEMORY.md"
CORE = "core"
USERS = "users"
SYSTEM = ("history", "cognition", USERS)


def memory_folder(workspace: Workspace, user: str | None, topic: str | None) -> Path:
    """It may not exist yet."""
    names = namespace(user, topic)
    return workspace.state.joinpath("memory", *((USERS, *names) if names else ()))
