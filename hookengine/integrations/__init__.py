"""This package holds thin adapters for other hosts. Import the module of the host that you use."""
