"""Coding agents, through their hooks. This is used from the command line, and has no public names.

`driver` answers an event of any of them. What differs between them is a `CodingAgent`.
"""
