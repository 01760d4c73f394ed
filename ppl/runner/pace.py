"""The lengths of the blocks of draws that a run is cut into."""


class Pace:
    """Blocks that take longer as the run goes on, up to `longest` seconds.

    So a short run loses little to a crash, and a long one pays little for saving or sending draws.
    """

    def __init__(self, draws: int = 16, growth: int = 8, longest: float = 5.0) -> None:
        self.draws, self.seconds = draws, min(0.25, longest)
        self._growth, self._longest, self._spent = growth, longest, 0.0

    def update(self, draws: int, seconds: float, overhead: float = 0.0) -> None:
        """`draws` have taken `seconds`, and ending a block takes `overhead`."""
        self._spent += seconds
        self.seconds = max(min(0.25 + self._spent / 3, self._longest), 10 * overhead)
        fitting = int(draws * self.seconds / max(seconds, 1e-6))
        self.draws = max(1, min(fitting, self._growth * max(self.draws, draws)))
