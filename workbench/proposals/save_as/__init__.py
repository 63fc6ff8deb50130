"""Turns a run that succeeded into a plan tool with parameters."""
