"""An argument that names one of a few choices."""

from __future__ import annotations

from collections.abc import Sequence


def one_of(name: str, value: str, choices: Sequence[str]) -> str:
    """`value`, or an error that lists the `choices`."""
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")
    return value
