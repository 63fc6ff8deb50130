"""Decisions about tools, kept as git commits."""
