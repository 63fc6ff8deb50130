"""Loads text, YAML, JSON, Python source and images from users' files."""
