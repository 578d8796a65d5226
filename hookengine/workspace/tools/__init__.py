"""The handlers of the built-in tools, and the sandbox."""
