"""Patches: `reading` gives the files that one names, and `hunks` applies it to their text."""
