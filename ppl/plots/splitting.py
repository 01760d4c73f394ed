"""Observed and predicted values, divided by label into the panels of a predictive check."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from ppl.trace import Draws

Pair = tuple[Draws, Draws]


def split_pairs(pairs: Sequence[Pair], flatten: Any) -> list[Pair]:
    """A pair for each label of the dimensions that are not in `flatten`. None pools them all."""
    if flatten is None:
        return list(pairs)
    pooled = [flatten] if isinstance(flatten, str) else list(flatten)
    known = list(dict.fromkeys(dim for pair in pairs for draws in pair for dim in draws.dims))
    if unknown := [dim for dim in pooled if dim not in known]:
        raise ValueError(f"flatten names {unknown}, but the dimensions are {known}.")
    parts = []
    for seen, predicted in pairs:
        apart = [dim for dim in seen.dims if dim not in pooled]
        if apart and predicted.shape != seen.shape:
            raise ValueError(
                f"flatten cannot divide {seen.name!r}: its data have shape {seen.shape}, and its "
                f"predictions {predicted.shape}."
            )
        for chosen in itertools.product(*(_rows_by_label(seen, dim).items() for dim in apart)):
            labels = ", ".join(str(label) for label, _ in chosen)
            name, both = f"{seen.name}[{labels}]" if apart else seen.name, []
            for values in seen.values, predicted.values:
                for dim, (_, rows) in zip(apart, chosen, strict=True):
                    values = np.take(values, rows, 2 + seen.dims.index(dim))
                both.append(Draws(name, values))
            parts.append((both[0], both[1]))
    return parts


def _rows_by_label(draws: Draws, dim: str) -> dict[Any, list[int]]:
    rows: dict[Any, list[int]] = {}
    for row, label in enumerate(draws.coords[dim]):
        rows.setdefault(label, []).append(row)
    return rows
