"""The knowledge base: a log of documents and notes, and indexes that are made from it."""
