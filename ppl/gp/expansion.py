"""The base of processes that are a linear model on a fixed basis."""

from __future__ import annotations

from typing import Any, NoReturn

import numpy as np

from ppl import math as pmath
from ppl.common.arrays import axes_of
from ppl.common.errors import naming
from ppl.common.memory import require_memory
from ppl.distributions import Normal
from ppl.gp.inputs import columns_of, like_columns, points
from ppl.gp.process import Process, along_dims
from ppl.graph import Expr, as_expr, constant_value, own_constant, substitute
from ppl.graph.labelled import with_labels
from ppl.model import Deterministic
from ppl.model.joint.total_size import minibatches_under

# A spectral density underflows at high frequencies, where its root would have no gradient.
LEAST_VARIANCE = 1e-100


def standard_deviations(variances: Expr) -> Expr:
    return pmath.sqrt(pmath.maximum(variances, LEAST_VARIANCE))


def all_rows(X: Expr) -> Expr:
    """`X` with the whole data in the place of each minibatch."""
    batches = minibatches_under([X])
    return substitute([X], {x: own_constant(x.value) for x in batches})[0]


def with_rows_of(table: Any, basis: Expr) -> Expr:
    """The basis with the row labels of the user's inputs, so that it meets other data by label."""
    rows = next(iter(axes_of(table)[0]), None)
    return basis if constant_value(basis) is None else with_labels(basis, (rows, None))


class Expansion(Process):
    """`mean + basis @ (scales * standard normals)`. The first inputs fix the basis for good."""

    n_basis_vectors: int
    _is_centred = False
    _suffix = "_hsgp_coeffs"
    _X_center: Any = None
    _weights: Expr | None = None

    def __add__(self, other: Process) -> NoReturn:
        raise TypeError(
            f"An {type(self).__name__} adds to no other process. Add the results of `prior`."
        )

    def _place(self, low: np.ndarray, high: np.ndarray) -> None:
        """Fix the basis, given the range of each active column."""
        self._X_center = (low + high) / 2

    def _active(self, X: Expr) -> Expr:
        return self.cov_func._slice(X, None)[0]

    def _basis(self, X: Expr, what: str) -> Expr:
        """A row for each point and a column for each coefficient."""
        raise NotImplementedError

    def _scales(self) -> Expr:
        """The standard deviation of each coefficient."""
        raise NotImplementedError

    def _checked(self, value: Expr, X: Expr, process: str) -> Expr:
        """`value`, with the checks that a fit at the points `X` must pass."""
        raise NotImplementedError

    def _checked_values(self, values: Expr, X: Expr, process: str) -> Expr:
        """The process at its inputs `X`, with any check of the residuals."""
        return values

    def _checked_new(self, value: Expr, X: Expr, process: str, is_of_inputs: bool = False) -> Expr:
        """`value`, with any check that a prediction at the points `X` must pass."""
        return value

    def _read(self, what: str, given: Any) -> tuple[Expr, Expr]:
        """The points and the basis at them."""
        X = points(what, like_columns(given, self._columns))
        rows, size = len(all_rows(X).eval()), self.n_basis_vectors
        require_memory(32 * rows * size, f"{size:,} basis functions at {rows:,} points", "Lower m.")
        if self._X_center is None:
            known = self._active(all_rows(X)).eval()
            if not known.size or not np.isfinite(known).all():
                raise ValueError(f"{what} must hold at least one point, and no gaps.")
            self._place(known.min(axis=0), known.max(axis=0))
            self._columns, self._width = columns_of(given), int(X.shape[1])
        elif X.shape[1] != self._width:
            raise ValueError(
                f"{what} has {X.shape[1]} columns, but the first inputs had {self._width}."
            )
        return X, with_rows_of(given, self._basis(X, what))

    def prior(self, name: str, X: Any, dims: Any = None, hsgp_coeffs_dims: Any = None) -> Expr:
        """Add the coefficients, and the values at the rows of `X` as a Deterministic.

        `dims` names the dimension of the points, and `hsgp_coeffs_dims` that of the coefficients.
        """
        with naming(name):
            X, basis = self._read("X", along_dims(X, {"dims": dims}))
            mean, scales = self._mean(X), self._scales()
        sigma = scales if self._is_centred else 1.0
        beta: Any = Normal(
            name + self._suffix, 0.0, sigma, shape=self.n_basis_vectors, dims=hsgp_coeffs_dims
        )
        factor = self._checked(as_expr(1.0) if self._is_centred else scales, X, f"'{name}'")
        weights = beta * factor
        values = self._checked_values(basis @ weights, X, f"'{name}'")
        self.f = Deterministic(name, mean + values, dims=dims)
        self._beta, self._weights = beta, weights
        return self.f

    def conditional(self, name: str, Xnew: Any, dims: Any = None) -> Expr:
        """Add the values at `Xnew` as a Deterministic, for `sample_posterior_predictive`.

        For an `HSGP`, the points must lie about 1.5 length scales inside its box.
        """
        with naming(name):
            if self._weights is None:
                raise ValueError(
                    "There is nothing to condition on: call prior first. After prior_linearized, "
                    "predict with pm.set_data"
                )
            Xnew, basis = self._read("Xnew", along_dims(Xnew, {"dims": dims}))
            weights = self._checked_new(self._weights, Xnew, f"'{name}'")
            return Deterministic(name, self._mean(Xnew) + basis @ weights, dims=dims)
