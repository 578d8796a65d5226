"""This package tracks where an argument's value came from, for `from` and `links_from`."""
