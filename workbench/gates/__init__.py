"""One module per gate. Internal."""
