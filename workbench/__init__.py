"""Pull requests for an agent's tools."""
