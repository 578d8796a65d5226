"""One conversation: its state machine, the gate on its calls, and the runner."""
