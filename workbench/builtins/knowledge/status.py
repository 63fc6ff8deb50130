"""What the catalog shows of the knowledge base. It is asked at every listing, so it stays light."""

from dataclasses import replace

from workbench.builtins.knowledge.summary import Summary, folder_of
from workbench.catalog.spec import ToolSpec
from workbench.errors import InputError
from workbench.wiring import Parts


def with_contents(parts: Parts, spec: ToolSpec) -> ToolSpec:
    """The query tool: pinned once there is content, and saying how much."""
    try:
        summary = Summary.cached(folder_of(parts.workspace)) or _from_the_log(parts)
    except (InputError, OSError) as error:
        return replace(spec, description=f"{spec.description} It cannot be read: {error}")
    if not summary.indexes:
        return replace(spec, description=f"{spec.description} It is empty.")
    return replace(spec, description=f"{spec.description} It holds {summary}.", pinned=True)


def _from_the_log(parts: Parts) -> Summary:
    from workbench.builtins.knowledge.log import Log

    return Log(folder_of(parts.workspace), parts.notify).summary()
