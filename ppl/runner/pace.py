"""How many draws fit into a stretch of time."""

from __future__ import annotations

FIRST_DRAWS = 16
GROWTH = 8
LONGEST_SECONDS = 5.0


class Pace:
    """The lengths of the stretches that a run is cut into, to be saved or sent back.

    They grow with the time spent: a short run loses little to a crash, and a long one pays little.
    """

    def __init__(self) -> None:
        self.draws = FIRST_DRAWS
        self.seconds = 0.25
        self._spent = 0.0

    def update(self, draws: int, seconds: float, overhead: float = 0.0) -> None:
        """`draws` have taken `seconds`, and ending a stretch takes `overhead`."""
        self._spent += seconds
        self.seconds = max(min(0.25 + self._spent / 3, LONGEST_SECONDS), 10 * overhead)
        fitting = int(draws * self.seconds / max(seconds, 1e-6))
        self.draws = max(1, min(fitting, GROWTH * max(self.draws, draws)))
