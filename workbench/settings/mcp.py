"""MCP servers whose tools join the catalog."""

from workbench.settings.section import Section


class McpSettings(Section):
    """MCP servers whose tools join the catalog."""
