"""One memory for each user and topic: core identity, and the notes that the agent keeps."""
