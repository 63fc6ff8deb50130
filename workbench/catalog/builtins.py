"""How package code lists a built-in tool."""

from collections.abc import Callable
from dataclasses import dataclass

from workbench.catalog.spec import ToolSpec
from workbench.workspace.paths import BUILTIN_TOOLS, Workspace


@dataclass(frozen=True)
class Builtin:
    name: str
    """Also the name of its folder."""
    group: str
    """Its group in the tool budget."""
    enabled: bool = True
    """A disabled one still reserves its name."""
    aliases: tuple[str, ...] = ()
    always: bool = False
    """Offered for every goal."""
    powers: tuple[str, ...] = ()
    """What a reviewer must know that it does, and that `permissions` has no key for."""
    adjust: Callable[[ToolSpec], ToolSpec] | None = None
    """Applied at each listing, for a description or schema that depends on the settings."""


def holds_builtins(workspace: Workspace) -> bool:
    """Whether the workspace is a clone of Workbench, with the built-ins' folders among its tools.

    This only keeps those folders from being counted twice. It grants them nothing: a built-in
    is always read from the installed package.
    """
    if workspace.tools == BUILTIN_TOOLS:
        return True
    try:
        project = (workspace.root / "pyproject.toml").read_bytes()
    except OSError:
        return False
    named = b'name = "tool-workbench"' in project.splitlines()
    return named and (workspace.root / "workbench").is_dir()
