"""The one gateway to language and embedding models. Internal."""
