"""A progress report that suits a terminal, a notebook or a log."""

from __future__ import annotations

import logging
import sys
import time
from typing import Any, TextIO

LOG_INTERVAL = 10.0  # seconds between lines, where a line cannot be redrawn
DELAY = 0.25  # seconds before a bar appears: importing tqdm takes as long as a small fit
_TEXT = "{percentage:3.0f}% {n:,}/{total:,} in {elapsed}, {remaining} left ({desc})"


class Progress:
    """A tqdm bar in a terminal or notebook, and a line now and then in a log."""

    def __init__(self, total: int) -> None:
        self._total, self._stream, self._began = total, report_stream(), time.time()
        self._redraws = _in_notebook() or (self._stream is not None and self._stream.isatty())
        self._due = DELAY if self._redraws else LOG_INTERVAL
        self._bar: Any = None

    def update(self, done: int, note: str, last: bool = False) -> None:
        """Show that `done` of the total are finished."""
        elapsed = time.time() - self._began
        if last and self._bar is None:
            line = f"{done / (self._total or 1):4.0%} {done:,}/{self._total:,} in {elapsed:.2f} s"
            print(f"{line} ({note})", file=self._stream, flush=True)
        elif last or elapsed >= self._due:
            self._show(done, note, elapsed)
            if last:
                self._bar.close()

    def _show(self, done: int, note: str, elapsed: float) -> None:
        from tqdm import tqdm

        if not self._redraws:
            self._due = elapsed + LOG_INTERVAL
            line = tqdm.format_meter(done, self._total, elapsed, prefix=note, bar_format=_TEXT)
            print(line, file=self._stream, flush=True)
            return
        if self._bar is None:
            # No monitor thread, which would outlive the run and make a later fork unsafe.
            bar = type("Bar", (tqdm,), {"monitor_interval": 0})
            self._bar = bar(total=self._total, file=self._stream, bar_format="|{bar:24}| " + _TEXT)
            self._bar.start_t = self._began
        self._bar.n = done
        self._bar.set_description_str(note)


def announce(line: str, progressbar: bool) -> None:
    """Log a line at INFO, and show it beside the progress report if the log will not."""
    log = logging.getLogger("ppl")
    log.info("%s", line)
    if progressbar and not (log.isEnabledFor(logging.INFO) and log.hasHandlers()):
        print(line, file=report_stream(), flush=True)


def report_stream() -> TextIO:
    """Where progress is written: stderr, except in a notebook, which paints that red."""
    return sys.stdout if _in_notebook() else sys.stderr


def _in_notebook() -> bool:
    return type(sys.stdout).__module__.startswith("ipykernel")
