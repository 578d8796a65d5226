"""This package gates coding agents through their hooks.

The command line uses it, and it has no public names.

`driver` answers an event of any of them. What differs between them is a `CodingAgent`.
"""
