"""Mean functions."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ppl.gp.inputs import for_each_point, numbers, points
from ppl.graph import Expr

__all__ = ["Add", "Constant", "Linear", "Mean", "Prod", "Zero"]


class Mean:
    """A function from the rows of `X` to a vector. A subclass defines `__call__(X)`.

    >>> mean = pm.gp.mean.Linear(coeffs=[2.0]) + pm.gp.mean.Constant(1.0)
    """

    def __call__(self, X: Any) -> Expr:
        raise NotImplementedError(f"{type(self).__name__} must define __call__(X).")

    def __add__(self, other: Any) -> Mean:
        return Add(self, other)

    def __mul__(self, other: Any) -> Mean:
        return Prod(self, other)

    __radd__, __rmul__ = __add__, __mul__
    __array_ufunc__ = None  # arrays and expressions on the left then defer to these


class Constant(Mean):
    """`m(x) = c`.

    >>> pm.gp.mean.Constant(1.0)
    """

    def __init__(self, c: Any = 0.0) -> None:
        self.c = numbers("c", c)

    def __call__(self, X: Any) -> Expr:
        return for_each_point(self.c, points("X", X))


class Zero(Constant):
    """`m(x) = 0`, the default."""

    def __init__(self) -> None:
        super().__init__(0.0)


class Linear(Mean):
    """`m(x) = x · coeffs + intercept`, with a coefficient for each column.

    >>> pm.gp.mean.Linear(coeffs=[2.0], intercept=1.0)
    """

    def __init__(self, coeffs: Any, intercept: Any = 0.0) -> None:
        self.coeffs, self.intercept = numbers("coeffs", coeffs), numbers("intercept", intercept)

    def __call__(self, X: Any) -> Expr:
        X = points("X", X)
        if self.coeffs.size != X.shape[1]:
            raise ValueError(f"There are {self.coeffs.size} coeffs for {X.shape[1]} columns of X.")
        return X @ self.coeffs.reshape(-1) + self.intercept


class _Pair(Mean):
    def __init__(self, first_mean: Any, second_mean: Any) -> None:
        self.first, self.second = _function(first_mean), _function(second_mean)


def _function(value: Any) -> Callable[[Any], Expr]:
    return value if callable(value) else Constant(value)


class Add(_Pair):
    """The sum of two mean functions: what `+` gives."""

    def __call__(self, X: Any) -> Expr:
        return self.first(X) + self.second(X)


class Prod(_Pair):
    """The product of two mean functions: what `*` gives."""

    def __call__(self, X: Any) -> Expr:
        return self.first(X) * self.second(X)
