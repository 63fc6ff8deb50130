"""The MCP client: the tools of the servers that the settings name."""
