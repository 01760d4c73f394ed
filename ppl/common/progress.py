"""A progress report that suits a terminal, a notebook or a log."""

from __future__ import annotations

import shutil
import sys
import time
from typing import TextIO

LOG_INTERVAL = 10.0  # seconds between lines, where a line cannot be redrawn
BAR_WIDTH = 24


class Progress:
    """One line, redrawn in a terminal or notebook, and repeated now and then in a log."""

    def __init__(self, total: int) -> None:
        self._stream = report_stream()
        in_terminal = self._stream is not None and self._stream.isatty()
        self._redraws = _in_notebook() or in_terminal
        self._columns = shutil.get_terminal_size().columns - 1 if in_terminal else 200
        self._total = total
        self._began = self._shown = time.monotonic()
        self._length = 0

    def update(self, done: int, note: str, last: bool = False) -> None:
        """Show that `done` of the total are finished."""
        now = time.monotonic()
        if not (last or self._redraws or now - self._shown >= LOG_INTERVAL):
            return
        self._shown = now
        share, elapsed = done / max(self._total, 1), now - self._began
        line = f"{int(100 * share):3d}% {done:,}/{self._total:,} in {_duration(elapsed)}"
        if done and not last:
            line += f", {_duration(elapsed * (1 / share - 1))} left"
        line += f" ({note})"
        if self._redraws:
            bar = ("#" * int(BAR_WIDTH * share)).ljust(BAR_WIDTH, "-")
            line = f"[{bar}] {line}"[: self._columns]
            line, self._length = "\r" + line.ljust(self._length), len(line)
        print(line, end="\n" if last or not self._redraws else "", file=self._stream, flush=True)


def report_stream() -> TextIO:
    """Where progress is written: stderr, except in a notebook, which paints that red."""
    return sys.stdout if _in_notebook() else sys.stderr


def _in_notebook() -> bool:
    return type(sys.stdout).__module__.startswith("ipykernel")


def _duration(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.2f} s" if seconds < 1 else f"{seconds:.0f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02d}:{rest:02d}"
