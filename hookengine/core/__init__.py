"""This package decides on calls. It does no I/O, and only asks a `Disk` about the workspace."""
