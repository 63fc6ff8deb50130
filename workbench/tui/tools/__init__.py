"""Tools: the live catalog."""
