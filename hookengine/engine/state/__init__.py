"""This package keeps the state of a conversation. Only its own operations change it."""
