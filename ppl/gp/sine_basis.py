"""The eigenfunctions of the Laplacian on a box: sines and cosines, multiplied over the columns."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from ppl import math as pmath
from ppl.gp.inputs import numbers, points
from ppl.graph import Expr

# The first number of half waves that fit the box, and the wave that starts at its lower end.
BOUNDARIES = {
    "dirichlet": (1.0, pmath.sin),
    "neumann": (0.0, pmath.cos),
    "dirichlet-neumann": (0.5, pmath.sin),
    "neumann-dirichlet": (0.5, pmath.cos),
}
Boundary = str | Sequence[str]


def read_boundaries(boundary: Boundary, columns: int) -> tuple[str, ...]:
    kinds = tuple(boundary) if isinstance(boundary, list | tuple) else (boundary,) * columns
    if len(kinds) != columns or not all(isinstance(x, str) and x in BOUNDARIES for x in kinds):
        raise ValueError(
            f"boundary must be one of {', '.join(map(repr, BOUNDARIES))}, or a list with one for "
            f"each of the {columns} active columns, not {boundary!r}."
        )
    return kinds  # type: ignore[return-value]


def calc_eigenvalues(L: Any, m: Sequence[int], boundary: Boundary = "dirichlet") -> np.ndarray:
    """The squared frequencies on the box `[-L, L]`: a row for each of `prod(m)` basis functions.

    >>> pm.gp.hsgp_approx.calc_eigenvalues([5.0], [20])
    """
    kinds = read_boundaries(boundary, len(m))
    waves = [BOUNDARIES[kind][0] + np.arange(n) for kind, n in zip(kinds, m, strict=True)]
    table = np.stack(np.meshgrid(*waves), axis=-1).reshape(-1, len(m))
    return (table * (np.pi / 2) / numbers("L", L).eval()) ** 2


def calc_eigenvectors(
    Xs: Any, L: Any, eigvals: Any, m: Sequence[int], boundary: Boundary = "dirichlet"
) -> Expr:
    """The orthonormal basis functions with these eigenvalues, at the centred points `Xs`.

    >>> pm.gp.hsgp_approx.calc_eigenvectors(X - 5, [6.0], eigenvalues, [20]).eval()
    """
    Xs, omega = points("Xs", Xs), np.sqrt(numbers("eigvals", eigvals).eval())
    halves, factors = np.broadcast_to(numbers("L", L).eval(), len(m)), []
    if Xs.shape[1] != len(m):
        raise ValueError(f"Xs has {Xs.shape[1]} columns, but m has {len(m)} elements.")
    for column, kind in enumerate(read_boundaries(boundary, len(m))):
        distinct, which = np.unique(omega[:, column], return_inverse=True)
        norms = np.where(distinct == 0, 2.0, 1.0) * halves[column]
        phases = (Xs[:, column, None] + halves[column]) * distinct
        waves = BOUNDARIES[kind][1](phases) * norms**-0.5
        factors.append(waves if np.array_equal(which, range(len(which))) else waves[:, which])
    return functools.reduce(operator.mul, factors)
