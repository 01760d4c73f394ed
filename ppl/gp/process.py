"""The base of Gaussian processes: mean and covariance functions, sums, and conditioning."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from typing import Any, Self

from ppl import math as pmath
from ppl.common.arrays import axes_of
from ppl.common.rows import along_rows
from ppl.distributions.arguments import as_shape
from ppl.gp import cov, mean
from ppl.gp.inputs import columns_of, like_columns, numbers, one_for_each, points
from ppl.graph import Expr, Shape
from ppl.math.linalg import identity_like
from ppl.model import modelcontext

JITTER = 1e-6
ROUNDING = 1e-12  # of the variance: what a Cholesky factorisation needs to survive its own error


def jitter_for(variances: Expr) -> Expr:
    """`JITTER`, but less for a function of small scale, and more where rounding would swamp it."""
    scale = variances.mean()
    return pmath.maximum(JITTER * pmath.minimum(scale, 1.0), ROUNDING * scale) + 1e-300


def with_jitter(K: Expr, jitter: Any = None) -> Expr:
    return K + identity_like(K) * (jitter_for(pmath.extract_diag(K)) if jitter is None else jitter)


def solve_lower(L: Any, b: Any) -> Expr:
    """The `x` with `L @ x == b`, for a lower triangular `L`."""
    return pmath.solve_triangular(L, b, lower=True)


class Process:
    """A mean function and a covariance function. Processes of one kind add."""

    cov_func: Any
    _conditioned_on: tuple[str, ...] = ()
    _declared_by = ""
    _columns: Any = None  # the labels of those of X

    def __init__(self, mean_func: Any = None, cov_func: Any = None) -> None:
        if isinstance(mean_func, cov.Covariance):
            raise TypeError("The first argument is the mean function: write cov_func=... .")
        self.mean_func = mean.Zero() if mean_func is None else mean_func
        self.cov_func = cov.Constant(0.0) if cov_func is None else cov_func
        if not callable(self.mean_func):
            raise TypeError(f"mean_func must be one of pm.gp.mean, not {mean_func!r}.")
        if not callable(self.cov_func):
            raise TypeError(f"cov_func must be one of pm.gp.cov, not {cov_func!r}.")

    def __add__(self, other: Process) -> Self:
        if type(other) is not type(self):
            raise TypeError(f"A {type(self).__name__} adds only to another, not to {other!r}.")
        total = copy.copy(self)
        for name in self._conditioned_on:
            vars(total).pop(name, None)
        total.mean_func = mean.Add(self.mean_func, other.mean_func)
        total.cov_func = self.cov_func + other.cov_func
        return total

    def _mean(self, X: Expr) -> Expr:
        values = numbers("The mean", self.mean_func(X))
        return one_for_each("The mean", mean.Constant(values)(X) if values.size == 1 else values, X)

    def _new_points(self, Xnew: Any, given: Mapping[str, Any] | None) -> Expr:
        given = given or {}
        columns = columns_of(given["X"]) if "X" in given else given.get("gp", self)._columns
        return points("Xnew", like_columns(Xnew, columns))

    def _given(self, given: Mapping[str, Any] | None) -> tuple[Any, list[Any]]:
        """The process that was observed, of which this may be a summand, and what it saw."""
        given = dict(given or {})
        whole = given.pop("gp", self)
        known = ", ".join(self._conditioned_on)
        if unknown := [key for key in given if key not in self._conditioned_on]:
            raise ValueError(f"`given` takes gp, {known}; not {unknown[0]!r}.")
        values = [given.get(name, getattr(whole, name, None)) for name in self._conditioned_on]
        if any(value is None for value in values):
            raise ValueError(
                f"There is nothing to condition on: call {self._declared_by} first, or pass "
                f"`given` with {known}, and with gp if this process is part of a sum."
            )
        return whole, values

    def _moments(
        self, Xnew: Expr, cross: Expr, residuals: Expr, diag: bool = False
    ) -> tuple[Expr, Expr]:
        """The conditional mean and covariance, from whitened covariances and residuals."""
        mu = self._mean(Xnew) + residuals @ cross
        if diag:
            return mu, pmath.maximum(self.cov_func(Xnew, diag=True) - (cross**2).sum(axis=0), 0.0)
        return mu, self.cov_func(Xnew) - cross.T @ cross

    def _drawable(self, covariance: Expr, Xnew: Expr, jitter: Any) -> Expr:
        if jitter is None:
            jitter = jitter_for(self.cov_func(Xnew, diag=True))
        return covariance + jitter if covariance.ndim == 1 else with_jitter(covariance, jitter)


def along_dims(X: Any, options: Mapping[str, Any]) -> Any:
    """A table of points in the order of the variable's dimension, if its rows have those labels."""
    dims = options.get("dims")
    if not dims or next(iter(axes_of(X)[0]), None) is None:
        return X
    dim = dims if isinstance(dims, str) else dims[-1]
    labels = modelcontext(options.get("model")).coords.get(dim)
    is_labelled = labels is not None and not isinstance(labels, range)
    return along_rows("X", X, labels, f"dimension '{dim}'") if is_labelled else X


def without_shape(name: str, options: dict[str, Any], implied: Shape) -> dict[str, Any]:
    """The options less `shape`, which the points imply; it must agree with them."""
    shape = options.pop("shape", None)
    if shape is not None and as_shape(shape) != implied:
        raise ValueError(f"'{name}' has shape={shape!r}, but there are {implied[-1]} points.")
    return options
