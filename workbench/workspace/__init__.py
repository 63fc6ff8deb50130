"""A workspace on disk: its paths, settings, templates and database, and how files are loaded."""
