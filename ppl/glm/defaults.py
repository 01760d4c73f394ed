"""Weakly informative default priors, scaled to the data whatever their units."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from ppl import math as pmath
from ppl.distributions import Distribution, Flat, HalfStudentT, Normal
from ppl.graph import Expr, as_expr, constant_value, freeze
from ppl.model.declare import read_expression

WIDTH = 1000.0  # of a coefficient's prior, in spreads of the predictor for each of its column
GROUP_WIDTH = 2.5  # likewise, of the prior of its standard deviation among groups
MAX_COLUMNS = 2000  # up to which collinearity is measured
ROBUST_ROWS, ROBUST_ROUNDS = 2000, 8


def present(x: Expr) -> np.ndarray | None:
    """The values of data as they are now; None if `x` is random."""
    value = constant_value(freeze([x])[0])
    return None if value is None else np.asarray(value, float)


def spread(values: np.ndarray, is_centred: bool = True) -> float:
    """The standard deviation, or if that is zero or not wanted, the root mean square."""
    if is_centred and np.ptp(values) > 0:
        return float(values.std())
    return float(np.sqrt(np.mean(values**2)))


def own_spreads(x: np.ndarray, is_centred: bool) -> np.ndarray:
    """The spread of each column beyond what the others explain, as in `year + I(year**2)`."""
    spreads = np.array([spread(column, is_centred) or 1.0 for column in x.T])
    if len(spreads) >= min(len(x), MAX_COLUMNS):
        return spreads
    z = (x - is_centred * x.mean(axis=0)) / spreads
    _, values, vectors = np.linalg.svd(np.linalg.qr(z, mode="r") / np.sqrt(len(z)))
    inflation = (vectors[values > 1e-10] / values[values > 1e-10, None]) ** 2
    return spreads / np.sqrt(np.maximum(inflation.sum(axis=0), 1.0))


class Scales:
    """The scales of the parameters, estimated from the predictors `x` and the response `y`.

    `link` maps the predictor to the mean of `y`. Without one, the predictor may be either on the
    scale of `y`, or of order one, as log-odds are.
    """

    def __init__(
        self, x: Expr, y: Expr | None, offset: Expr, link: Callable[..., Any] | None, level: bool
    ) -> None:
        self.x, self.link, self.has_level = present(x), link, level
        self.offset = np.zeros(()) if (shift := present(offset)) is None else shift
        self.y = None if y is None else present(y)
        if self.y is not None and (np.isnan(self.y).all() or self.y.shape != x.shape[:1]):
            self.y = None

    @classmethod
    def of_response(cls, y: Any) -> Scales:
        y = freeze([read_expression("y", y)])[0].reshape(-1)
        return cls(as_expr(np.empty((y.size, 0))), y, as_expr(0.0), None, True)

    @cached_property
    def _predictor(self) -> tuple[float, float]:
        """The centre and the spread of the linear predictor; the spread is 0 if it is unknown."""
        offset = float(np.mean(self.offset)) if self.offset.size else 0.0
        if self.link is pmath.sigmoid:
            return 0.0, 1.0
        if self.y is None:
            return 0.0, float(self.link is pmath.exp)
        y = self.y[~np.isnan(self.y)]
        if self.link is None:
            return 0.0, max(spread(y, False), 1.0)
        if self.link is pmath.exp:
            centre = np.log(y.mean()) - offset if y.mean() > 0 else 0.0
            return centre, 1.0
        grid = np.outer([1, -1], np.logspace(-20, 20, 801)).ravel()
        with np.errstate(all="ignore"):
            means = present(as_expr(self.link(as_expr(grid))))
        if means is None or means.shape != grid.shape:
            return 0.0, 0.0
        if np.array_equal(means, grid):
            rest = (self.y - self.offset)[~np.isnan(self.y)]
            return float(rest.mean()), spread(rest, self.has_level)
        errors = abs(means - [[y.mean()], [y.mean() + spread(y)]])
        centre, above = grid[np.nan_to_num(errors, nan=np.inf).argmin(axis=1)]
        return centre - offset, max(abs(centre), abs(above))

    def intercept(self) -> Distribution:
        return Flat.dist(initval=self._predictor[0])

    def coefficient(self, column: int) -> Distribution:
        """The default prior of a coefficient: flat where the data give no scale."""
        if self.x is None or not self._predictor[1] or not len(self.x):
            return Flat.dist()
        return Normal.dist(0.0, WIDTH * self._predictor[1] / self._own_spreads[column])

    @cached_property
    def _own_spreads(self) -> np.ndarray:
        assert self.x is not None
        return own_spreads(self.x, self.has_level)

    def group_sds(self, z: np.ndarray, is_correlated: bool) -> list[Distribution]:
        """The default priors of how far the coefficients of the columns `z` differ by group."""
        # Correlated effects can cancel, as a steep slope on `year` and its distant intercept do.
        parts = [z] if is_correlated else [column[:, None] for column in z.T]
        spreads = np.concatenate([own_spreads(part, False) for part in parts])
        scales = (self._predictor[1] or 1.0) / spreads
        return [HalfStudentT.dist(3.0, GROUP_WIDTH * x, initval=x / 2) for x in scales]

    def noise(self) -> float:
        """A bound on the standard deviation of the errors; 1 if the data give none."""
        if self.y is None:
            return 1.0
        return spread(self.y[~np.isnan(self.y)], self.has_level) or 1.0

    def typical_error(self) -> float:
        """The median size of a residual in a robust fit, which outliers leave alone."""
        if self.x is None or self.y is None:
            return self.noise()
        rows = np.flatnonzero(~np.isnan(self.y))
        rows = rows[:: 1 + len(rows) // ROBUST_ROWS]
        x, y = self.x[rows], (self.y - self.offset)[rows]
        x = np.c_[np.ones(len(x)), x - x.mean(axis=0)]
        x = x / np.maximum(abs(x).max(axis=0), 1e-300)
        errors = abs(y - np.median(y))
        for _ in range(ROBUST_ROUNDS * (len(y) > 3 * x.shape[1])):
            if not (typical := np.median(errors)):
                break
            weights = np.maximum(errors / typical, 0.1) ** -0.5
            errors = abs(y - x @ np.linalg.lstsq(x * weights[:, None], y * weights)[0])
        return float(np.median(errors)) or self.noise()
