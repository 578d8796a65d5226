"""This package takes a call through the gate. Start at `pipeline.py`."""
