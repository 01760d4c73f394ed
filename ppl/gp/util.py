"""Helpers for building and showing Gaussian processes."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from ppl import math as pmath
from ppl.common.arguments import whole_number
from ppl.common.arrays import read_array
from ppl.gp.inputs import numbers, points
from ppl.gp.process import JITTER, solve_lower, with_jitter
from ppl.graph import Expr
from ppl.math import cholesky

__all__ = [
    "JITTER_DEFAULT",
    "cholesky",
    "kmeans_inducing_points",
    "plot_gp_dist",
    "solve_lower",
    "solve_upper",
    "stabilize",
]

JITTER_DEFAULT = JITTER
BANDS = 40
SHOWN_SAMPLES = 30


def stabilize(K: Any, jitter: float = JITTER) -> Expr:
    """`K` with `jitter` added to its diagonal, so that it has a Cholesky factor.

    >>> pm.gp.util.cholesky(pm.gp.util.stabilize(np.ones((3, 3))))
    """
    return with_jitter(numbers("K", K), jitter)


def solve_upper(U: Any, b: Any) -> Expr:
    """The `x` with `U @ x == b`, for an upper triangular `U`."""
    return pmath.solve_triangular(U, b)


def kmeans_inducing_points(n_inducing: int, X: Any, **options: Any) -> np.ndarray:
    """Up to `n_inducing` centres of the rows of `X`; `options` go to SciPy's `kmeans`.

    >>> Xu = pm.gp.util.kmeans_inducing_points(5, X)
    """
    from scipy.cluster.vq import kmeans

    data = points("X", X).eval()
    scales = np.where(np.ptp(data, axis=0) > 0, data.std(axis=0), 1.0)
    count = whole_number("n_inducing", n_inducing, least=1)
    if count > len(data):
        raise ValueError(f"n_inducing is {count}, but X has only {len(data)} rows.")
    return kmeans(data / scales, count, **options)[0] * scales


def plot_gp_dist(
    ax: Any,
    samples: Any,
    x: Any,
    plot_samples: bool = True,
    palette: Any = "Reds",
    fill_alpha: float = 0.8,
    samples_alpha: float = 0.1,
    fill_kwargs: Mapping[str, Any] | None = None,
    samples_kwargs: Mapping[str, Any] | None = None,
) -> Any:
    """Shade the central 2% to 98% intervals of `samples`, which has a row for each draw, over `x`.

    >>> pm.gp.util.plot_gp_dist(plt.gca(), predictive["f_new"], Xnew)
    """
    import matplotlib.pyplot as plt

    x, draws = np.ravel(x), read_array("samples", samples)
    if draws.ndim < 2 or draws.shape[-1] != len(x):
        raise ValueError(f"samples must have shape (draws, {len(x)}), not {draws.shape}.")
    if not np.isfinite(draws).all():
        raise ValueError("samples must be finite, but hold NaN or infinite values.")
    order = np.argsort(x)
    x, draws = x[order], draws.reshape(-1, len(x))[:, order]
    colours, tails = plt.get_cmap(palette), np.linspace(0.01, 0.49, BANDS)
    lowers, uppers = np.quantile(draws, [tails, 1 - tails], axis=0)
    for shade, lower, upper in zip(np.linspace(0, 1, BANDS), lowers, uppers, strict=True):
        style = {"color": colours(shade), "alpha": fill_alpha, **(fill_kwargs or {})}
        ax.fill_between(x, lower, upper, **style)
    if plot_samples:
        shown = np.linspace(0, len(draws) - 1, min(SHOWN_SAMPLES, len(draws))).astype(int)
        for line in ax.plot(x, draws[shown].T, color=colours(0.9), lw=1, alpha=samples_alpha):
            line.set(**(samples_kwargs or {}))
    return ax
