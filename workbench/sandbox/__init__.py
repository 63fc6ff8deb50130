"""Confined worker processes that run tool code. Internal."""
