"""Conversations: turns that are runs, and a history that outlasts the process."""
