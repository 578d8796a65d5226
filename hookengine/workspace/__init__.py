"""All that touches the disk or starts a process, the ledger aside."""
