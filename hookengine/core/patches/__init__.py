"""This package handles patches: `reading` gives the files that one names, `hunks` applies it."""
