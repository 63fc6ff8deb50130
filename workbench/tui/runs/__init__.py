"""Runs: goals and plans, with their steps."""
