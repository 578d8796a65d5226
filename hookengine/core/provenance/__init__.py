"""Where an argument's value came from, for the rules `from` and `links_from`."""
