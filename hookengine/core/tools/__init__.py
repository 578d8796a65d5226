"""This package defines tools, for each provider, and the catalog that settles their traits."""
