"""The base of covariance functions (kernels): active columns, sums, products and powers."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from ppl import math as pmath
from ppl.common.arguments import whole_number
from ppl.gp.inputs import (
    columns_of,
    for_each_pair,
    for_each_point,
    like_columns,
    numbers,
    points,
    scalar,
)
from ppl.graph import Expr


class Covariance:
    """A covariance function of the columns `active_dims` (by default all) among `input_dim`.

    `cov(X)` is the matrix over the rows of `X`, `cov(X, Xs)` that between two sets of rows, and
    `cov(X, diag=True)` the variances. Covariance functions add and multiply, with each other, with
    scalars and with matrices. A subclass defines `full(X, Xs=None)`, and may define `diag(X)`;
    `self._slice(X, Xs)` gives it the active columns.

    >>> cov = eta**2 * pm.gp.cov.ExpQuad(1, ls=2.0) + pm.gp.cov.WhiteNoise(0.1)
    """

    __array_ufunc__ = None  # arrays and expressions on the left then defer to `__rmul__`
    _may_drop_columns = False

    def __init__(self, input_dim: int, active_dims: Any = None) -> None:
        self.input_dim = whole_number("input_dim", input_dim, least=1)
        self._may_drop_columns = active_dims is not None
        dims = np.arange(self.input_dim) if active_dims is None else np.atleast_1d(active_dims)
        dims = np.flatnonzero(dims) if dims.dtype == bool else dims
        if dims.ndim != 1 or dims.dtype.kind not in "iu" or not dims.size:
            raise ValueError(f"active_dims must list column numbers, not {active_dims!r}.")
        self.active_dims = dims

    def __call__(self, X: Any, Xs: Any = None, diag: bool = False) -> Expr:
        X, Xs = points("X", X), like_columns(Xs, columns_of(X))
        if diag:
            if Xs is not None:
                raise ValueError("diag=True gives the variances at X, so it takes no Xs.")
            return self.diag(X)
        Xs = None if Xs is None else points("Xs", Xs)
        if Xs is not None and Xs.shape[1] != X.shape[1]:
            raise ValueError(f"X has {X.shape[1]} columns, but the new points have {Xs.shape[1]}.")
        return self.full(X, Xs)

    def full(self, X: Any, Xs: Any = None) -> Expr:
        """The covariances between the rows of `X` and those of `Xs`, or of `X` itself."""
        raise NotImplementedError(f"{type(self).__name__} must define full(X, Xs=None).")

    def diag(self, X: Any) -> Expr:
        """The variance at each row of `X`."""
        return pmath.extract_diag(self.full(X, None))

    @property
    def n_dims(self) -> int:
        """The number of active columns."""
        return self.active_dims.size

    def power_spectral_density(self, omega: Any) -> Expr:
        """The Fourier transform at angular frequencies: a row each, over the active columns."""
        raise ValueError(
            f"{type(self).__name__} has no power spectral density. ExpQuad, RatQuad, Exponential "
            "and the Materns have one, as do their multiples and sums."
        )

    def _frequencies(self, omega: Any) -> Expr:
        omega = points("omega", omega)
        if omega.shape[1] != self.n_dims:
            raise ValueError(
                f"omega has {omega.shape[1]} columns, but {type(self).__name__} has "
                f"{self.n_dims} active ones."
            )
        return omega

    def _spectral_parts(self) -> list[Covariance]:
        """The functions of which this is a weighted sum."""
        return [self]

    def _places_of(self, part: Covariance) -> np.ndarray:
        """Where each active column of a part lies among those of the whole."""
        return np.argmax(part.active_dims[:, None] == self.active_dims, axis=1)

    def _slice(self, X: Any, Xs: Any) -> tuple[Expr, Any]:
        X, name = points("X", X), type(self).__name__
        columns, dims = X.shape[1], self.active_dims
        if dims.max() >= columns or dims.min() < -columns:
            raise ValueError(f"{name} reads the columns {dims.tolist()}, but X has {columns}.")
        if columns > self.input_dim and not self._may_drop_columns:
            raise ValueError(
                f"{name} has input_dim={self.input_dim}, but X has {columns} columns. Raise "
                "input_dim to read them all, or choose some with active_dims."
            )
        return X[:, dims], None if Xs is None else points("Xs", Xs)[:, dims]

    def __add__(self, other: Any) -> Covariance:
        return Add([self, other])

    def __mul__(self, other: Any) -> Covariance:
        return Prod([self, other])

    __radd__, __rmul__ = __add__, __mul__

    def __pow__(self, power: Any) -> Covariance:
        return Exponentiated(self, power)


class _Combination(Covariance):
    combine: ClassVar[Any]

    def __init__(self, factor_list: Sequence[Any]) -> None:
        self.factor_list: list[Any] = []
        for factor in factor_list:
            if type(factor) is type(self):
                self.factor_list += factor.factor_list
            else:
                self.factor_list.append(_factor(factor))
        self._functions = [x for x in self.factor_list if isinstance(x, Covariance)]
        columns = [x.active_dims for x in self._functions if type(x) not in (Constant, WhiteNoise)]
        super().__init__(
            max((x.input_dim for x in self._functions), default=1),
            np.unique(np.concatenate(columns)) if columns else None,
        )

    def _spectral_parts(self) -> list[Covariance]:
        return [part for x in self._functions for part in x._spectral_parts()]

    def _spectra(self, omega: Any) -> list[Expr]:
        omega, spectra = self._frequencies(omega), []
        for part in self._functions:
            spectra.append(part.power_spectral_density(omega[:, self._places_of(part)]))
            if part.n_dims != self.n_dims:
                raise ValueError(
                    "A sum has a power spectral density only if its terms have the same "
                    "active_dims. Use an HSGP for each, and add the results of `prior`."
                )
        return spectra

    def full(self, X: Any, Xs: Any = None) -> Expr:
        return self._combined(X, Xs, diag=False)

    def diag(self, X: Any) -> Expr:
        return self._combined(X, None, diag=True)

    def _combined(self, X: Any, Xs: Any, diag: bool) -> Expr:
        values = []
        for factor in self.factor_list:
            if isinstance(factor, Covariance):
                factor = factor(X, Xs, diag)
            elif factor.ndim == 2:
                if Xs is not None or factor.shape != (X.shape[0], X.shape[0]):
                    raise ValueError(
                        f"A covariance function that holds a matrix of shape {factor.shape} "
                        "applies only to the points that the matrix is for."
                    )
                factor = pmath.extract_diag(factor) if diag else factor
            values.append(factor)
        return functools.reduce(type(self).combine, values)


def _factor(value: Any) -> Covariance | Expr:
    if isinstance(value, Covariance):
        return value
    x = numbers("A factor or summand of a covariance function", value)
    if x.size != 1 and x.ndim != 2:
        raise ValueError(
            f"A covariance function combines with a scalar or a matrix, not with shape {x.shape}."
        )
    return x.reshape(()) if x.size == 1 else x


class Add(_Combination):
    """The sum of covariance functions, scalars and matrices: what `+` gives."""

    combine = operator.add

    def power_spectral_density(self, omega: Any) -> Expr:
        if len(self._functions) < len(self.factor_list):
            raise ValueError(
                "A sum that holds a number or a matrix has no power spectral density. Add an "
                "intercept to the model in its place."
            )
        return functools.reduce(operator.add, self._spectra(omega))


class Prod(_Combination):
    """The elementwise product of covariance functions, scalars and matrices: what `*` gives."""

    combine = operator.mul

    def power_spectral_density(self, omega: Any) -> Expr:
        scalars = [x for x in self.factor_list if isinstance(x, Expr) and not x.ndim]
        if len(scalars) + 1 != len(self.factor_list) or not self._functions:
            raise NotImplementedError(
                "A product has a power spectral density only if all its factors but one are "
                "scalars."
            )
        return functools.reduce(operator.mul, [*scalars, *self._spectra(omega)])


class Exponentiated(Covariance):
    """A covariance function to a scalar power: what `**` gives."""

    def __init__(self, kernel: Covariance, power: Any) -> None:
        super().__init__(kernel.input_dim, kernel.active_dims)
        self.kernel, self.power = kernel, numbers("The power", power)
        if self.power.size != 1:
            raise ValueError(f"The power must be a scalar, but has shape {self.power.shape}.")

    def full(self, X: Any, Xs: Any = None) -> Expr:
        return self.kernel(X, Xs) ** self.power

    def diag(self, X: Any) -> Expr:
        return self.kernel(X, diag=True) ** self.power


class Kron(Covariance):
    """The product of covariance functions, each of its own run of `input_dim` columns.

    On the grid `pm.math.cartesian(*Xs)` its matrix is the Kronecker product of theirs.

    >>> pm.gp.cov.Kron([pm.gp.cov.ExpQuad(1, 2.0), pm.gp.cov.Matern32(1, 0.5)])
    """

    def __init__(self, factor_list: Sequence[Covariance]) -> None:
        self.factor_list = list(factor_list)
        edges = np.cumsum([0, *(factor.input_dim for factor in self.factor_list)]).tolist()
        self._runs = list(map(slice, edges, edges[1:]))
        super().__init__(edges[-1])

    def full(self, X: Any, Xs: Any = None) -> Expr:
        return self._product(*self._slice(X, Xs), diag=False)

    def diag(self, X: Any) -> Expr:
        return self._product(*self._slice(X, None), diag=True)

    def _product(self, X: Expr, Xs: Expr | None, diag: bool) -> Expr:
        parts = [
            factor(X[:, run], None if Xs is None else Xs[:, run], diag)
            for factor, run in zip(self.factor_list, self._runs, strict=True)
        ]
        return functools.reduce(operator.mul, parts)


class Constant(Covariance):
    """`k(x, x') = c`: a random level with variance `c`.

    >>> pm.gp.cov.Constant(4.0)
    """

    def __init__(self, c: Any) -> None:
        super().__init__(1)
        self.c = scalar("c", c)

    def full(self, X: Any, Xs: Any = None) -> Expr:
        return for_each_pair(self.c, X, Xs)

    def diag(self, X: Any) -> Expr:
        return for_each_point(self.c, X)


class WhiteNoise(Covariance):
    """Independent noise with standard deviation `sigma`, a scalar or one for each point.

    It is zero between `X` and `Xs`, even where they hold the same point.

    >>> pm.gp.cov.WhiteNoise(0.1)
    """

    def __init__(self, sigma: Any) -> None:
        super().__init__(1)
        self.sigma = numbers("sigma", sigma)

    def full(self, X: Any, Xs: Any = None) -> Expr:
        return pmath.diag(self.diag(X)) if Xs is None else for_each_pair(0.0, X, Xs)

    def diag(self, X: Any) -> Expr:
        if self.sigma.shape not in ((), (1,), X.shape[:1]):
            raise ValueError(
                f"The noise has shape {self.sigma.shape}, but there are {X.shape[0]} points."
            )
        return for_each_point(self.sigma**2, X)
