"""Reads tool folders into specs, watches them for changes, and searches them."""
