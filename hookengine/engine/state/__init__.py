"""A conversation's state. Only the operations in this package change it."""
