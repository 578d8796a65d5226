"""The time that budgets are counted in. It never goes back."""

from __future__ import annotations

import threading
import time

_reading = threading.Lock()


class Clock:
    """The system's clock, plus all that it has been seen to lose.

    A monotonic clock would not do: its readings mean nothing to another process.
    """

    __slots__ = ("_latest", "lost", "noted")

    def __init__(self, noted: float = 0.0, lost: float = 0.0) -> None:
        # The reading that a snapshot holds. Merely looking at the time changes no snapshot.
        self.noted = self._latest = noted
        self.lost = lost

    def now(self) -> float:
        with _reading:
            reading = time.time() + self.lost
            self.lost += max(0.0, self._latest - reading)
            self._latest = max(self._latest, reading)
            return self._latest

    def note(self) -> float:
        self.noted = self.now()
        return self.noted
