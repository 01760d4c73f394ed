"""Warnings that point at the user's line, however deep in ppl they arise."""

from __future__ import annotations

import sys
import warnings


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """`warnings.warn`, from the nearest caller outside ppl."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] == "ppl":
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
