"""An argument that names one of a few choices."""

from __future__ import annotations

import reprlib
from collections.abc import Sequence
from typing import TypeVar

T = TypeVar("T")


def one_of(name: str, value: T, choices: Sequence[object]) -> T:
    """`value`, or an error that lists the `choices`."""
    if getattr(value, "ndim", 0) or value not in choices:
        listed = ", ".join(map(repr, choices))
        raise ValueError(f"{name} must be one of {listed}, not {reprlib.repr(value)}.")
    return value
