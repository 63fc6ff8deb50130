"""The `mcp` command."""

from typing import Annotated

import typer

from workbench.cli.invocation import has_terminal, opened
from workbench.cli.output import note

app = typer.Typer()


@app.command()
def mcp(
    model: Annotated[
        str | None, typer.Option(metavar="NAME", help="The model for create-tool and prompt tools.")
    ] = None,
) -> None:
    """Serve the workspace's tools and create-tool to an MCP client, on stdio."""
    with opened(model=model, watch=True) as workbench:
        from workbench.mcp.server import serve

        if has_terminal():
            note("This is an MCP server, for a client to start. Ctrl+C ends it.")
        serve(workbench)
