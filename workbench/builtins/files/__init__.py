"""The file and shell tools, rooted in the work folder."""
