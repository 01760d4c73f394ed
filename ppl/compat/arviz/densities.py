"""Intervals and density estimates with ArviZ's arguments."""

from __future__ import annotations

from typing import Any

import numpy as np

from ppl import stats
from ppl.plots import estimates
from ppl.plots.selection import as_floats


def hpd(ary: Any, *args: Any, **options: Any) -> Any:
    """`hdi`. Unlike `pm.hpd`, its second argument is the mass inside the interval."""
    return stats.hdi(ary, *args, **options)


def kde(x: Any, bw: Any = "default", grid_len: int = 512) -> tuple[np.ndarray, np.ndarray]:
    """An even grid over the finite values of `x`, and their estimated density on it."""
    values = as_floats(x, "x").ravel()
    values = values[np.isfinite(values)]
    if not values.size or values.min() == values.max():
        raise ValueError("kde needs at least two different finite values.")
    curve = estimates.kde(values, bw)
    grid = np.linspace(curve.x[0], curve.x[-1], grid_len)
    return grid, np.interp(grid, *curve)


def _fast_kde(x: Any) -> tuple[np.ndarray, float, float]:
    """The density at 200 even points, and the first and last of them."""
    grid, density = kde(x, grid_len=200)
    return density, grid[0], grid[-1]
