"""One call's way through the gate. Start at `runner.py`."""
