"""Where memory is on disk, and which paths the memory tools accept."""

import re
import unicodedata
from pathlib import Path

from workbench.builtins.files.paths import split_path
from workbench.errors import ToolError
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


# Nothing that some file system ignores, trims or reads as a separator.
_NAME = re.compile(r"\w(?:[\w .,@+()-]*[\w)])?")
_MAX_NAME_BYTES = 200


def fold_case(path: str) -> str:
    """A key that is equal for paths that some file system would treat as the same."""
    return unicodedata.normalize("NFKC", path).casefold()


def is_name(name: str) -> bool:
    return bool(_NAME.fullmatch(name)) and len(name.encode()) <= _MAX_NAME_BYTES


def is_reserved(name: str) -> bool:
    return fold_case(name) in (CORE, *SYSTEM)


def check_path(path: str) -> list[str]:
    """The names in a path that a tool may use."""
    names = split_path(unicodedata.normalize("NFC", path.strip()))
    if names and fold_case(names[0]) == CORE:
        raise ToolError(
            f"'{path}' is core identity, which only a person writes and every prompt already "
            f"holds. Keep your own notes in {INDEX}."
        )
    if names and is_reserved(names[0]):
        raise ToolError(f"'{path}' is system state, out of the tools' reach. Use another folder.")
    if not all(map(is_name, names)):
        raise ToolError(
            f"{path!r:.300} is not a memory path. Each name has up to {_MAX_NAME_BYTES} letters, "
            "digits, spaces and ._,@+()-, and starts and ends with a letter or digit."
        )
    return names


def file_path(path: str) -> str:
    if not (names := check_path(path)) or path.endswith("/"):
        raise ToolError(f"'{path}' does not name a file. Give a path such as notes/topic.md.")
    whole = "/".join(names)
    return next(
        (known for known in (INDEX, WORKING) if fold_case(known) == fold_case(whole)), whole
    )
