"""This package reads and changes the workspace's files, and starts processes in it."""
