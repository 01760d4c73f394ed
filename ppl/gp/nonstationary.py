"""Non-stationary covariance functions."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ppl import math as pmath
from ppl.common.arrays import first_offender
from ppl.gp.covariance import Covariance
from ppl.gp.inputs import for_each_point, numbers, one_for_each, scalar
from ppl.graph import Expr, constant_value, freeze


class Linear(Covariance):
    """`(x - c) · (x' - c)`: straight lines that are zero at `c`.

    >>> pm.gp.cov.Linear(1, c=0.0)
    """

    def __init__(self, input_dim: int, c: Any, active_dims: Any = None) -> None:
        super().__init__(input_dim, active_dims)
        self.c = numbers("c", c).reshape(-1)
        if self.c.size not in (1, self.active_dims.size):
            raise ValueError(
                f"c has {self.c.size} elements for {self.active_dims.size} active columns."
            )

    def full(self, X: Any, Xs: Any = None) -> Expr:
        X, Xs = self._slice(X, Xs)
        return (X - self.c) @ ((X if Xs is None else Xs) - self.c).T

    def diag(self, X: Any) -> Expr:
        return ((self._slice(X, None)[0] - self.c) ** 2).sum(axis=1)


class Polynomial(Linear):
    """`((x - c) · (x' - c) + offset) ** d`: polynomials of degree `d`.

    >>> pm.gp.cov.Polynomial(1, c=0.0, d=3, offset=1.0)
    """

    def __init__(
        self, input_dim: int, c: Any, d: Any, offset: Any, active_dims: Any = None
    ) -> None:
        super().__init__(input_dim, c, active_dims)
        self.d, self.offset = scalar("d", d), scalar("offset", offset)

    def full(self, X: Any, Xs: Any = None) -> Expr:
        return (super().full(X, Xs) + self.offset) ** self.d

    def diag(self, X: Any) -> Expr:
        return (super().diag(X) + self.offset) ** self.d


class _WithFunction(Covariance):
    """Holds a user's function of the active columns, called as `function(X, *args)`."""

    def __init__(
        self, input_dim: int, function: Callable[..., Any], args: Any, active_dims: Any
    ) -> None:
        super().__init__(input_dim, active_dims)
        if not callable(function):
            raise TypeError(f"{type(self).__name__} needs a function, not {function!r}.")
        self._function = function
        self.args = () if args is None else args if isinstance(args, tuple) else (args,)

    def _at(self, X: Expr) -> Any:
        return self._function(X, *self.args)

    def _vectors(self, X: Any, Xs: Any) -> tuple[Expr, Expr]:
        what = f"The value of the function in {type(self).__name__}"
        X, Xs = self._slice(X, Xs)
        first = one_for_each(what, self._at(X), X)
        return first, first if Xs is None else one_for_each(what, self._at(Xs), Xs)


class WarpedInput(_WithFunction):
    """`cov_func(w(x), w(x'))`, where `w(X)` is `warp_func(X, *args)`.

    >>> pm.gp.cov.WarpedInput(1, pm.gp.cov.ExpQuad(1, 2.0), pm.math.tanh)
    """

    def __init__(
        self,
        input_dim: int,
        cov_func: Covariance,
        warp_func: Callable[..., Any],
        args: Any = None,
        active_dims: Any = None,
    ) -> None:
        super().__init__(input_dim, warp_func, args, active_dims)
        self.cov_func = cov_func

    def full(self, X: Any, Xs: Any = None) -> Expr:
        X, Xs = self._slice(X, Xs)
        return self.cov_func(self._at(X), None if Xs is None else self._at(Xs))

    def diag(self, X: Any) -> Expr:
        return self.cov_func(self._at(self._slice(X, None)[0]), diag=True)


class ScaledCov(_WithFunction):
    """`s(x) * cov_func(x, x') * s(x')`, where `s(X)` is `scaling_func(X, *args)`.

    >>> pm.gp.cov.ScaledCov(1, pm.gp.cov.ExpQuad(1, 2.0), pm.math.sigmoid)
    """

    def __init__(
        self,
        input_dim: int,
        cov_func: Covariance,
        scaling_func: Callable[..., Any],
        args: Any = None,
        active_dims: Any = None,
    ) -> None:
        super().__init__(input_dim, scaling_func, args, active_dims)
        self.cov_func = cov_func

    def full(self, X: Any, Xs: Any = None) -> Expr:
        left, right = self._vectors(X, Xs)
        return left[:, None] * right * self.cov_func(*self._slice(X, Xs))

    def diag(self, X: Any) -> Expr:
        return self._vectors(X, None)[0] ** 2 * self.cov_func(*self._slice(X, None), diag=True)


class Gibbs(_WithFunction):
    """`ExpQuad` of one column, with the varying length scale `lengthscale_func(X, *args)`.

    >>> pm.gp.cov.Gibbs(1, lambda x: 1 + x**2)
    """

    def __init__(
        self,
        input_dim: int,
        lengthscale_func: Callable[..., Any],
        args: Any = None,
        active_dims: Any = None,
    ) -> None:
        super().__init__(input_dim, lengthscale_func, args, active_dims)
        _require_one_column(self)

    def full(self, X: Any, Xs: Any = None) -> Expr:
        left, right = self._vectors(X, Xs)
        X, Xs = self._slice(X, Xs)
        squares, gaps = left[:, None] ** 2 + right**2, X - (X if Xs is None else Xs).T
        return pmath.sqrt(2 * left[:, None] * right / squares) * pmath.exp(-(gaps**2) / squares)

    def diag(self, X: Any) -> Expr:
        return for_each_point(1.0, X)


class Coregion(Covariance):
    """`B[x, x']` for a column that numbers the outputs. Give `B`, or `W @ W.T + diag(kappa)`.

    `W` has a row for each output, and `kappa` is a scalar or has an element for each.

    >>> pm.gp.cov.Coregion(2, W=np.ones((3, 1)), kappa=np.ones(3), active_dims=[1])
    """

    def __init__(
        self,
        input_dim: int,
        W: Any = None,
        kappa: Any = None,
        B: Any = None,
        active_dims: Any = None,
    ) -> None:
        super().__init__(input_dim, active_dims)
        _require_one_column(self)
        if not (W is None) == (kappa is None) == (B is not None):
            raise ValueError("Coregion needs either B, or both W and kappa.")
        if B is None:
            W, kappa = numbers("W", W), numbers("kappa", kappa)
            self.W, self.kappa = W[:, None] if W.ndim == 1 else W, kappa.reshape(-1)
            if self.W.ndim != 2:
                raise ValueError(f"Coregion's W needs a row for each output, not shape {W.shape}.")
            outputs = self.W.shape[0]
            if kappa.size != 1 and [n for n in kappa.shape if n != 1] != [outputs]:
                raise ValueError(
                    f"Coregion's kappa has shape {kappa.shape}, but W has {outputs} rows."
                )
            B = self.W @ self.W.T + pmath.diag(pmath.broadcast_to(self.kappa, (outputs,)))
        self.B = numbers("B", B)
        if self.B.ndim != 2 or self.B.shape[0] != self.B.shape[1]:
            raise ValueError(f"Coregion's B must be square, but has shape {self.B.shape}.")
        known = constant_value(self.B)
        if known is not None and abs(known - known.T).max() > 1e-6 * abs(known).max():
            raise ValueError("Coregion's B must be symmetric, as a covariance matrix is.")

    def full(self, X: Any, Xs: Any = None) -> Expr:
        X, Xs = self._slice(X, Xs)
        return self.B[self._outputs(X), self._outputs(X if Xs is None else Xs).T]

    def diag(self, X: Any) -> Expr:
        return pmath.extract_diag(self.B)[self._outputs(self._slice(X, None)[0])[:, 0]]

    def _outputs(self, codes: Expr) -> Expr:
        count = freeze([self.B])[0].shape[0]
        is_valid = (codes == pmath.floor(codes)) & (codes >= 0) & (codes < count)
        known, holds = map(constant_value, freeze([codes[:, 0], is_valid[:, 0]]))
        if known is not None and not np.all(holds):
            offender = first_offender(~np.array(holds), known)
            raise ValueError(
                f"Coregion reads column {self.active_dims[0]} as the number of an output, a whole "
                f"number from 0 to {count - 1}, but it holds {offender}."
            )
        # Later data, or a variable, then give an index out of range in place of another output.
        return pmath.intX(pmath.where(is_valid, codes, count))


def _require_one_column(cov: Covariance) -> None:
    if cov.active_dims.size != 1:
        raise ValueError(f"{type(cov).__name__} reads one column; choose it with active_dims.")
