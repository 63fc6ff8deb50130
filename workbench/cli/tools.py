"""The `tools` command."""

from typing import TYPE_CHECKING, Annotated

import typer

from workbench.cli.invocation import emit, opened
from workbench.cli.output import note, show, table

if TYPE_CHECKING:
    from workbench.catalog.spec import Tool

app = typer.Typer()


@app.command()
def tools(
    query: Annotated[
        str | None, typer.Argument(metavar="QUERY", help="Search for tools that do this.")
    ] = None,
    limit: Annotated[int, typer.Option("-k", "--limit", min=1, help="Results of a search.")] = 10,
) -> None:
    """List the catalog, or search it."""
    with opened() as wb:
        found = wb.search(query, limit) if query else wb.tools()
    emit([tool.to_json() for tool in found], lambda: _show(found, ranked=bool(query)))


def _show(found: "list[Tool]", *, ranked: bool) -> None:
    if not found:
        note("No tool matches." if ranked else "No tools. Write one with: workbench new NAME")
        return
    if not ranked:
        # The user's own tools come last, where the eye lands.
        found = sorted(found, key=lambda tool: (tool.source != "builtin", tool.name.lower()))
    rows = [(tool.name, tool.type, _source(tool), tool.state, tool.description) for tool in found]
    table(("NAME", "TYPE", "SOURCE", "STATE", "DESCRIPTION"), rows)
    for tool in found:
        if tool.problem:
            show(f"\n{tool.name} is {tool.state}: {tool.problem}", colour="red")


def _source(tool: "Tool") -> str:
    return "unreviewed" if tool.source == "workspace" and not tool.reviewed else tool.source
