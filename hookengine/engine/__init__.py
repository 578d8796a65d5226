"""An engine gates one conversation: `calls` decides, `state` keeps, the rest serves hosts."""
