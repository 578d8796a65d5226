"""The ledger is the append-only, hash-chained record of a conversation."""
