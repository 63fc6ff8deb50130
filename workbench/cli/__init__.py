"""The command line. Its commands and flags are public; these modules are internal."""
