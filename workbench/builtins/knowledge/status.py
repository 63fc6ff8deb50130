"""What the catalog shows of the knowledge base. It is asked at every listing, so it stays light."""

from collections.abc import Callable
from dataclasses import replace

from workbench.builtins.knowledge.summary import Summary, folder_of
from workbench.catalog.spec import ToolSpec
from workbench.errors import InputError
from workbench.workspace.paths import Workspace


def with_contents(spec: ToolSpec, workspace: Workspace, notify: Callable[[str], None]) -> ToolSpec:
    """The query tool: pinned once there is content, and saying how much."""
    try:
        summary = Summary.cached(folder_of(workspace)) or _from_the_log(workspace, notify)
    except (InputError, OSError) as error:
        return replace(spec, description=f"{spec.description} It cannot be read: {error}")
    if not summary.indexes:
        return replace(spec, description=f"{spec.description} It is empty.")
    return replace(spec, description=f"{spec.description} It holds {summary}.", pinned=True)


def _from_the_log(workspace: Workspace, notify: Callable[[str], None]) -> Summary:
    from workbench.builtins.knowledge.log import Log

    return Log(folder_of(workspace), notify).summary()
