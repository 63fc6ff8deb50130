"""Drafting and repairing tools with a model. Internal."""
