"""The one call path, the runs that take it, and their journal."""
