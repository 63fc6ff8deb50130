"""Tools that no model drafts: written by hand, saved from a run, imported and exported."""
