"""The MCP server: a front end that offers the workspace's tools to other agents."""
