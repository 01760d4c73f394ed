"""Gaussian processes on a basis of sines and cosines, at a cost that is linear in the points.

Solin and Särkkä (2020), "Hilbert space methods for reduced-rank Gaussian process regression";
Riutort-Mayol et al. (2023), "Practical Hilbert space approximate Bayesian Gaussian processes".
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ppl import math as pmath
from ppl.common.arguments import between, whole_number
from ppl.common.memory import require_memory
from ppl.gp import cov
from ppl.gp.basis_checks import with_box_check, with_ends_check, with_series_check
from ppl.gp.expansion import Expansion, all_rows, standard_deviations, with_rows_of
from ppl.gp.fine_detail import DetailJudge
from ppl.gp.inputs import numbers, positive, scalar
from ppl.gp.sine_basis import Boundary, calc_eigenvalues, calc_eigenvectors, read_boundaries
from ppl.graph import Expr, Shared, as_expr, leaves
from ppl.graph.checks import checked, required
from ppl.graph.walk import names_under
from ppl.model.joint.total_size import minibatches_under

__all__ = [
    "HSGP",
    "HSGPPeriodic",
    "approx_hsgp_hyperparams",
    "approx_hsgp_periodic_m",
    "calc_eigenvalues",
    "calc_eigenvectors",
]

LEAST_C = 1.2
# The half-width of the box in longest length scales, and the basis functions for each shortest
# length scale in that half-width.
_RULES = {"expquad": (3.2, 1.75), "matern52": (4.1, 2.65), "matern32": (4.5, 3.42)}
_HARMONICS = 1.86  # for a periodic length scale of 1


def approx_hsgp_hyperparams(
    x_range: Sequence[float], lengthscale_range: Sequence[float], cov_func: str
) -> tuple[int, float]:
    """The least `m` and `c` of an `HSGP` on one column, for length scales in this range.

    `cov_func` is "expquad", "matern52" or "matern32". `x_range` should span the points to predict
    as well, and `c` is relative to it. If it is wider than the inputs, give the `HSGP`
    `L=c * (high - low) / 2` in place of `c`.

    >>> m, c = pm.gp.approx_hsgp_hyperparams([0, 10], [0.5, 3], "matern52")
    """
    low, high = _interval("x_range", x_range)
    shortest, longest = _interval("lengthscale_range", lengthscale_range)
    between("The shortest length scale", shortest)
    if not isinstance(cov_func, str) or cov_func.lower() not in _RULES:
        raise ValueError(f"cov_func must be one of {list(_RULES)}, not {cov_func!r}.")
    (widths, functions), half = _RULES[cov_func.lower()], (high - low) / 2
    c = max(widths * (longest / half), LEAST_C)
    return int(functions * c / (shortest / half)), c


def approx_hsgp_periodic_m(lengthscale_min: float) -> int:
    """The least `m` of an `HSGPPeriodic` whose length scale may be this short.

    >>> pm.gp.approx_hsgp_periodic_m(0.5)
    5
    """
    return math.ceil(_HARMONICS / between("lengthscale_min", lengthscale_min)) + 1


def _interval(what: str, value: Any) -> tuple[float, float]:
    ends = numbers(what, value).eval().ravel()
    if ends.size != 2 or ends[0] >= ends[1]:
        raise ValueError(f"{what} must be a lower and a higher number, not {value!r}.")
    return float(ends[0]), float(ends[1])


def _by_column(what: str, value: Any, columns: int) -> np.ndarray:
    x = positive(what, value)
    if names := names_under(x):
        raise TypeError(f"{what} fixes the basis, so it cannot depend on {names}.")
    if x.shape not in ((), (columns,)):
        raise ValueError(
            f"{what} has shape {x.shape}, but the covariance function has {columns} active columns."
        )
    return np.broadcast_to(x.eval(), columns)


class HSGP(Expansion):
    """A stationary process on `m` sine waves for each active column, for any likelihood.

    The waves span a box about the middle of the first inputs. Its half-width is `L`, or `c` times
    theirs. A point outside it is refused, and so is a prediction too near its ends. A fit ends with
    a warning if its length scales are too short for `m` or too long for the box, or if its
    residuals have finer detail than the basis. `boundary` says what is zero at the ends of the box:
    the function ("dirichlet") or its slope ("neumann"), or one at each, as "dirichlet-neumann".

    >>> gp = pm.gp.HSGP(m=[50], c=2.0, cov_func=eta**2 * pm.gp.cov.Matern52(1, ls))
    >>> pm.Normal("y", gp.prior("f", X), sigma, observed=y)
    """

    def __init__(
        self,
        m: Sequence[int],
        L: Sequence[float] | None = None,
        c: Any = None,
        parametrization: str = "noncentered",
        *,
        boundary: Boundary = "dirichlet",
        mean_func: Any = None,
        cov_func: cov.Covariance,
    ) -> None:
        super().__init__(mean_func, cov_func)
        if not isinstance(cov_func, cov.Covariance):
            raise TypeError(f"cov_func must be one of pm.gp.cov, not {cov_func!r}.")
        self._kernels, columns = cov_func._spectral_parts(), cov_func.n_dims
        self._m = tuple(whole_number("m", n, 1) for n in _by_column("m", m, columns).tolist())
        self._m_star = self.n_basis_vectors = math.prod(self._m)
        require_memory(64 * columns * self._m_star, f"A basis with m={list(self._m)}", "Lower m.")
        if (L is None) == (c is None):
            raise ValueError("HSGP needs one of L and c, which set the width of its box.")
        self._L = None if L is None else _by_column("L", L, columns)
        self._c = None if c is None else _by_column("c", c, columns)
        if self._c is not None and (self._c < 1).any():
            raise ValueError(f"c must be at least 1, so that the box holds the inputs, not {c!r}.")
        form = str(parametrization).lower().replace("-", "").replace("_", "")
        if form not in ("centered", "noncentered"):
            raise ValueError(
                f"parametrization must be 'centered' or 'noncentered', not {parametrization!r}."
            )
        self._is_centred, self._boundary = form == "centered", read_boundaries(boundary, columns)
        cov_func.power_spectral_density(np.ones((1, columns)))  # fails now if there is none

    @property
    def L(self) -> Expr:
        """The half-width of the box, for each active column."""
        if self._L is None:
            raise RuntimeError("With c, L follows from the inputs: call prior first.")
        return pmath.constant(self._L)

    def prior_linearized(self, X: Any) -> tuple[Expr, Expr]:
        """The basis at the rows of `X`, and the standard deviation of each coefficient.

        With standard normals `beta`, the process less its mean is `phi @ (beta * sqrt_psd)`.
        """
        X, basis = self._read("X", X)
        return basis, self._checked(self._scales(), X, "an HSGP")

    def _active(self, X: Expr) -> Expr:
        for kernel in self._kernels:
            kernel._slice(X, None)  # refuses too few or too many columns
        return X[:, self.cov_func.active_dims]

    def _place(self, low: np.ndarray, high: np.ndarray) -> None:
        if self._c is not None:
            if (low == high).any():
                column = self.cov_func.active_dims[np.argmax(low == high)]
                raise ValueError(f"Column {column} of X has one value, so give L in place of c.")
            self._L = self._c * (high - low) / 2
        self._first_reach = (high - low) / 2
        super()._place(low, high)

    def _eigenvalues(self) -> np.ndarray:
        return calc_eigenvalues(self._L, self._m, self._boundary)

    def _basis(self, X: Expr, what: str) -> Expr:
        active, centre, L = self._active(X), self._X_center, self._L
        ends = " by ".join(f"[{a:g}, {b:g}]" for a, b in zip(centre - L, centre + L, strict=True))
        data = [f"'{x.name}'" for x in leaves([X]) if isinstance(x, Shared)]
        is_inside = required(
            (abs(active - centre) <= L + 1e-15 * (abs(centre) + L)).all(axis=1),
            active[:, 0] if len(centre) == 1 else active,
            what=f"{what}, from {', '.join(data)}," if data else what,
            why=f"outside the box {ends} of its HSGP, where the basis only mirrors what is "
            "inside. The first inputs fix the box: fit again with a larger c or L",
        )
        # Inputs that are random cannot be refused, and get NaN there.
        centred = (active - centre) / is_inside[:, None]
        return calc_eigenvectors(centred, L, self._eigenvalues(), self._m, self._boundary)

    def _scales(self) -> Expr:
        omega = np.sqrt(self._eigenvalues())
        return standard_deviations(self.cov_func.power_spectral_density(omega))

    def _reach(self, X: Expr) -> Expr:
        return abs(self._active(all_rows(X)) - self._X_center).max(axis=0)

    @property
    def _may_be_open(self) -> np.ndarray:
        # Any other boundary is the user's statement about the function, and no approximation.
        return np.array(self._boundary) == "dirichlet"

    def _checked(self, value: Expr, X: Expr, process: str) -> Expr:
        assert self._L is not None
        reach = self._reach(X)
        for kernel in self._kernels:
            own = self.cov_func._places_of(kernel)
            box = [self._m[i] for i in own], self._L[own], reach[own], self._may_be_open[own]
            value = with_box_check(value, process, kernel, *box, self._width)
        may_change = any(isinstance(x, Shared) for x in leaves([all_rows(X)]))
        return self._checked_new(value, X, process, is_of_inputs=True) if may_change else value

    def _checked_new(self, value: Expr, X: Expr, process: str, is_of_inputs: bool = False) -> Expr:
        assert self._L is not None
        reaches = pmath.stack([self._first_reach, self._reach(X)], axis=1)
        room = pmath.maximum(self._L[:, None] - reaches, 0.0)
        for kernel in self._kernels:
            own = self.cov_func._places_of(kernel)
            box = room[own], self._may_be_open[own], self._width
            value = with_ends_check(value, process, kernel, *box, is_of_inputs)
        return value

    def _checked_values(self, values: Expr, X: Expr, process: str) -> Expr:
        assert self._L is not None
        # A length scale that is fixed could not have followed finer detail on any basis.
        is_fitted = any(names_under(as_expr(getattr(x, "ls", 0.0))) for x in self._kernels)
        if not is_fitted or names_under(X) or minibatches_under([X]):
            return values
        judge = DetailJudge(process, self._m, self._L, self._boundary)
        centred = self._active(X) - self._X_center
        return checked(values, centred, judge=judge, subject=f"the basis of {process}")


class HSGPPeriodic(Expansion):
    """`scale**2` times a `Periodic` of one column, on its first `m` harmonics from the constant.

    A fit whose length scale is too short for `m` ends with a warning.

    >>> gp = pm.gp.HSGPPeriodic(m=10, scale=eta, cov_func=pm.gp.cov.Periodic(1, period=12, ls=ls))
    >>> f = gp.prior("f", X)
    """

    cov_func: cov.Periodic
    _suffix = "_hsgp_coeffs_"

    def __init__(
        self, m: int, scale: Any = 1.0, *, mean_func: Any = None, cov_func: cov.Periodic
    ) -> None:
        if not isinstance(cov_func, cov.Periodic) or cov_func.n_dims != 1:
            raise ValueError(
                "The cov_func of HSGPPeriodic must be a plain Periodic of one column. Give its "
                "standard deviation as `scale`."
            )
        super().__init__(mean_func, cov_func)
        self._m, self.scale = whole_number("m", m, least=1), scalar("scale", scale)
        self.n_basis_vectors = 2 * self._m - 1  # the first sine is zero

    def prior_linearized(self, X: Any) -> tuple[tuple[Expr, Expr], Expr]:
        """The cosines and the sines at the rows of `X`, and each harmonic's standard deviation."""
        X, _ = self._read("X", given := X)
        cosines, sines = (with_rows_of(given, x) for x in self._waves(X))
        return (cosines, sines), self._checked(self._amplitudes(), X, "an HSGPPeriodic")

    def _waves(self, X: Expr) -> tuple[Expr, Expr]:
        angles = (self._active(X) - self._X_center) * (2 * math.pi / self.cov_func.period)
        phases = angles * np.arange(self._m)
        return pmath.cos(phases), pmath.sin(phases)

    def _basis(self, X: Expr, what: str) -> Expr:
        cosines, sines = self._waves(X)
        return pmath.concatenate([cosines, sines[:, 1:]], axis=1)

    def _variances(self) -> Expr:
        return self.cov_func.power_spectral_density_approx(np.arange(self._m))

    def _amplitudes(self) -> Expr:
        return self.scale * standard_deviations(self._variances())

    def _scales(self) -> Expr:
        return self._amplitudes()[np.r_[: self._m, 1 : self._m]]

    def _checked(self, value: Expr, X: Expr, process: str) -> Expr:
        return with_series_check(value, process, self.cov_func, self._variances())
