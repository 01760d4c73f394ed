"""Bessel functions, and the incomplete gamma and beta functions, with SciPy's arguments."""

from __future__ import annotations

from scipy import special

from ppl.graph import FLOAT, Expr, as_expr, constant_value, implements, ops
from ppl.graph.expr import TensorLike
from ppl.graph.ops import bessel
from ppl.graph.ops.hypergeometric import hyp2f1
from ppl.graph.ops.incomplete import log_betainc, log_gammainc, log_gammaincc
from ppl.graph.ops.special import side
from ppl.math.elementwise import gamma, logit


def jv(v: TensorLike, x: TensorLike) -> Expr:
    """The Bessel function of the first kind, of order `v`.

    >>> pm.math.jv(0, 0).eval()
    array(1.)
    """
    return bessel.jv(as_expr(v), as_expr(x))


def yv(v: TensorLike, x: TensorLike) -> Expr:
    """The Bessel function of the second kind, of order `v`.

    >>> pm.math.yv(0.5, np.pi).eval()
    array(0.45015816)
    """
    return bessel.yv(as_expr(v), as_expr(x))


def iv(v: TensorLike, x: TensorLike) -> Expr:
    """The modified Bessel function of the first kind, of order `v`.

    >>> pm.math.iv(0, 0).eval()
    array(1.)
    """
    return bessel.iv(as_expr(v), as_expr(x))


def kv(v: TensorLike, x: TensorLike) -> Expr:
    """The modified Bessel function of the second kind, of order `v`.

    >>> pm.math.kv(0.5, 1).eval()
    array(0.4610685)
    """
    return bessel.kv(as_expr(v), as_expr(x))


def ive(v: TensorLike, x: TensorLike) -> Expr:
    """The scaled Bessel function `iv(v, x) * exp(-abs(x))`.

    >>> pm.math.ive(0, 0).eval()
    array(1.)
    """
    return bessel.ive(as_expr(v), as_expr(x))


def kve(v: TensorLike, x: TensorLike) -> Expr:
    """The scaled Bessel function `kv(v, x) * exp(x)`.

    >>> pm.math.kve(0.5, np.pi / 2).eval()
    array(1.)
    """
    return bessel.kve(as_expr(v), as_expr(x))


def j0(x: TensorLike) -> Expr:
    """The Bessel function `jv(0, x)`.

    >>> pm.math.j0(0).eval()
    array(1.)
    """
    return bessel.j0(as_expr(x))


def j1(x: TensorLike) -> Expr:
    """The Bessel function `jv(1, x)`.

    >>> pm.math.j1(0).eval()
    array(0.)
    """
    return bessel.j1(as_expr(x))


@implements(special.i0)
def i0(x: TensorLike) -> Expr:
    """The modified Bessel function `iv(0, x)`.

    >>> pm.math.i0(0).eval()
    array(1.)
    """
    x = as_expr(x)
    return ops.i0e(x) * ops.exp(side(x) * x)


@implements(special.i1)
def i1(x: TensorLike) -> Expr:
    """The modified Bessel function `iv(1, x)`.

    >>> pm.math.i1(0).eval()
    array(0.)
    """
    x = as_expr(x)
    return ops.i1e(x) * ops.exp(side(x) * x)


@implements(special.gammainc)
def gammainc(k: TensorLike, x: TensorLike) -> Expr:
    """The regularised lower incomplete gamma function: the cdf of `Gamma(k, 1)` at `x`.

    >>> pm.math.gammainc(1, np.log(4)).eval()
    array(0.75)
    """
    return ops.exp(log_gammainc(as_expr(k), as_expr(x)))


@implements(special.gammaincc)
def gammaincc(k: TensorLike, x: TensorLike) -> Expr:
    """`1 - gammainc(k, x)`, accurate where that is small.

    >>> pm.math.gammaincc(1, np.log(4)).eval()
    array(0.25)
    """
    return ops.exp(log_gammaincc(as_expr(k), as_expr(x)))


def gammal(k: TensorLike, x: TensorLike) -> Expr:
    """The lower incomplete gamma function, `gammainc(k, x) * gamma(k)`.

    >>> pm.math.gammal(3, np.inf).eval()
    array(2.)
    """
    return gammainc(k, x) * gamma(k)


def gammau(k: TensorLike, x: TensorLike) -> Expr:
    """The upper incomplete gamma function, `gammaincc(k, x) * gamma(k)`.

    >>> pm.math.gammau(3, 0).eval()
    array(2.)
    """
    return gammaincc(k, x) * gamma(k)


@implements(special.betainc)
def betainc(a: TensorLike, b: TensorLike, x: TensorLike) -> Expr:
    """The regularised incomplete beta function: the cdf of `Beta(a, b)` at `x`.

    >>> pm.math.betainc(2, 1, 0.5).eval()
    array(0.25)
    """
    return ops.exp(log_betainc(as_expr(a), as_expr(b), logit(x)))


@implements(special.betaincc)
def betaincc(a: TensorLike, b: TensorLike, x: TensorLike) -> Expr:
    """`1 - betainc(a, b, x)`, accurate where that is small.

    >>> pm.math.betaincc(2, 1, 0.5).eval()
    array(0.75)
    """
    return ops.exp(log_betainc(as_expr(b), as_expr(a), -logit(x)))


def polygamma(n: TensorLike, x: TensorLike) -> Expr:
    """The derivative of order `n` of `digamma`.

    >>> pm.math.polygamma(1, 1).eval()
    array(1.64493407)
    """
    order, x = as_expr(n), as_expr(x)
    known = constant_value(order)
    if order.dtype == FLOAT if known is None else ((known < 0) | (known % 1 != 0)).any():
        raise ValueError(f"The order of polygamma must be a whole number from 0 on, not {order!r}.")
    factor = ops.where(order % 2 == 1, 1.0, -1.0) * ops.rint(gamma(order + 1))
    return ops.where(order == 0, ops.digamma(x), factor * ops.hurwitz_zeta(order + 1.0, x))


def tri_gamma(x: TensorLike) -> Expr:
    """The derivative of `digamma`, which is `polygamma(1, x)`.

    >>> pm.math.tri_gamma(1).eval()
    array(1.64493407)
    """
    return polygamma(1, x)


implements(special.hyp2f1)(hyp2f1)
