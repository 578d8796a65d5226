"""Claude Code, through its hooks. It is used from the command line, and has no public names."""
