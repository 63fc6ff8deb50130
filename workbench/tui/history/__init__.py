"""History: the ledger."""
