"""Conditional autoregressions over the areas of a map."""

from __future__ import annotations

from typing import Any

import numpy as np

from ppl import math as pmath
from ppl.distributions.base import Continuous
from ppl.distributions.constraints import Constraint, Interval, checked, positive, real, real_vector
from ppl.distributions.drawing import Array
from ppl.distributions.families.neighbours import Neighbours
from ppl.distributions.special import HALF_LOG_TWO_PI
from ppl.graph import Expr, Shape, ops
from ppl.math.shapes import at_least, moveaxis


class _OnMap(Continuous):
    event_ndim = 1
    support = real_vector
    neighbours: Neighbours

    def event_shape(self) -> Shape:
        return (self.neighbours.size,)


def _for_whole_map(name: str, value: Any, constraint: Constraint, size: int) -> Expr:
    """One number for each map. PyMC's users give it a last axis of length 1."""
    parameter = checked(name, value, constraint)
    if parameter.shape[-1:] == (size,) and size > 1:
        raise ValueError(f"{name} must be one number for the whole map, not one for each area")
    return parameter[..., 0] if parameter.shape[-1:] == (1,) else parameter


class CAR(_OnMap):
    """`CAR(mu, W, alpha, tau)`: normal with mean `mu` and precision `tau * (D - alpha * W)`.

    `W` is a symmetric matrix of neighbours' weights, dense or sparse, and the diagonal `D` has its
    row sums. An area without neighbours is independent of the rest, with precision `tau`.
    `alpha`, strictly between -1 and 1, is the strength of the dependence between neighbours.

    >>> pm.CAR("risk", mu=0, W=adjacency, alpha=0.9, tau=2)
    """

    domains = {
        "mu": real_vector,
        "alpha": Interval(-1.0, 1.0, open_below=True, open_above=True),
        "tau": positive,
    }

    @staticmethod
    def parametrise(mu: Any, W: Any, alpha: Any, tau: Any) -> dict[str, Any]:
        neighbours, mu = Neighbours(W), at_least(checked("mu", mu, real), 1)
        if mu.shape[-1] not in (1, size := neighbours.size):
            raise ValueError(f"mu has shape {mu.shape}, but W has {size} areas")
        return {
            "mu": mu,
            "alpha": _for_whole_map("alpha", alpha, CAR.domains["alpha"], size),
            "tau": _for_whole_map("tau", tau, positive, size),
            "neighbours": neighbours,
        }

    def log_density(self, x: Expr, mu: Expr, alpha: Expr, tau: Expr) -> Expr:
        graph, gaps = self.neighbours, x - mu
        # In this form nothing cancels as alpha nears 1.
        alone = pmath.sum(graph.degrees * ops.square(gaps), axis=-1)
        squares = (1 - alpha) * alone + alpha * graph.roughness(gaps)
        log_det = graph.log_det(alpha) + graph.size * ops.log(tau)
        return 0.5 * (log_det - tau * squares) - graph.size * HALF_LOG_TWO_PI

    def draw(
        self, rng: np.random.Generator, shape: Shape, mu: Array, alpha: Array, tau: Array
    ) -> Array:
        noise = self.neighbours.correlated(alpha, rng.standard_normal(shape))
        return mu + noise / np.sqrt(tau)[..., None]

    @staticmethod
    def start(mu: Expr, alpha: Expr, tau: Expr) -> Expr:
        return mu


class ICAR(_OnMap):
    """`ICAR(W, sigma=1, zero_sum_stdev=0.001)`: neighbours differ by normal steps of `sigma`.

    `W` is a symmetric matrix of 0s and 1s, dense or sparse. The mean of each connected piece of the
    map is normal about 0, with the scale `zero_sum_stdev`. An island is `Normal(0, sigma)`.

    >>> pm.ICAR("spatial", W=adjacency)
    """

    domains = {"sigma": positive, "zero_sum_stdev": positive}
    log_constant: float

    @staticmethod
    def parametrise(W: Any, sigma: Any = 1.0, zero_sum_stdev: Any = 0.001) -> dict[str, Any]:
        graph = Neighbours(W)
        if (graph.weights != 1).any():
            value = graph.weights[graph.weights != 1][0]
            raise ValueError(f"W must hold only 0s and 1s, but it holds {value:g}")
        return {
            "sigma": _for_whole_map("sigma", sigma, positive, graph.size),
            "zero_sum_stdev": zero_sum_stdev,
            "neighbours": graph,
            # By the matrix-tree theorem, the pinned determinant normalises the steps.
            "log_constant": graph.exact_log_det(1.0) / 2 - graph.size * HALF_LOG_TWO_PI,
        }

    def log_density(self, x: Expr, sigma: Expr, zero_sum_stdev: Expr) -> Expr:
        graph, sizes = self.neighbours, self.neighbours.piece_sizes
        joined = np.flatnonzero(sizes > 1)
        sums = ops.scatter_add(moveaxis(x, -1, 0), graph.pieces, length=len(sizes))
        means = moveaxis(sums, 0, -1)[..., joined] / sizes[joined]
        squares = graph.roughness(x) / ops.square(sigma)
        squares += pmath.sum(ops.square(means), axis=-1) / ops.square(zero_sum_stdev)
        scales = (graph.size - joined.size) * ops.log(sigma) + joined.size * ops.log(zero_sum_stdev)
        return self.log_constant - 0.5 * squares - scales

    def draw(
        self, rng: np.random.Generator, shape: Shape, sigma: Array, zero_sum_stdev: Array
    ) -> Array:
        graph, sizes = self.neighbours, self.neighbours.piece_sizes
        x = sigma[..., None] * graph.correlated(np.ones(()), rng.standard_normal(shape))
        order, starts = np.argsort(graph.pieces, kind="stable"), sizes.cumsum() - sizes
        means = np.add.reduceat(x[..., order], starts, axis=-1) / sizes
        wanted = zero_sum_stdev[..., None] * rng.standard_normal(means.shape)
        return x + np.where(sizes > 1, wanted - means, 0.0)[..., graph.pieces]

    @staticmethod
    def start(sigma: Expr, zero_sum_stdev: Expr) -> float:
        return 0.0
