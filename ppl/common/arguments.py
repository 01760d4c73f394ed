"""Checks of numbers that users pass as settings."""

from __future__ import annotations

import math
import numbers
from typing import Any


def whole_number(name: str, value: Any, least: int = 0) -> int:
    """`value` as an int; `1e4` counts as one."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a whole number, not {value!r}")
    number: Any = value
    if not least <= number < 2**62 or number != int(number):
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}")
    return int(number)


def between(name: str, value: Any, low: float = 0.0, high: float = math.inf) -> float:
    """`value` as a float strictly between the bounds."""
    if not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, not {value!r}")
    if not low < float(value) < high:
        raise ValueError(f"{name} must lie between {low:g} and {high:g}, not {value!r}")
    return float(value)
