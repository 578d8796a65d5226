"""This package has the handlers of the built-in tools, and the sandbox."""
