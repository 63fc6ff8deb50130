"""Files read as people really save them. Internal."""
