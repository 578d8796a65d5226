"""This package keeps the state of a conversation. It knows nothing of the pipeline."""
