"""What the gates share: reading a tool's code, and running it in the sandbox."""
