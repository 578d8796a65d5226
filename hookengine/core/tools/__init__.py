"""Tools, their definitions for each provider, and the catalog that settles their traits."""
