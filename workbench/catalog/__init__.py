"""Tool folders read into specs, kept current and ranked. Internal."""
