"""Each operation on whole arrays in JAX, by name, as a function of its node and its inputs."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import jax.numpy as jnp
from jax import lax
from jax.scipy import linalg

from ppl.compiler.xla.devices import in_equal_parts
from ppl.graph import BOOL, FLOAT, Expr, constant_value
from ppl.graph.ops.structure import python_index

Rule = Callable[..., Any]

# Of a matrix exponential: enough for any norm at which the result has a correct digit.
_MOST_SQUARINGS = 56


def shape(node: Expr) -> tuple[int, ...]:
    return tuple(map(int, node.shape))


def held_as(dtype: Any, x: Any) -> Any:
    """Truth values as they are, and all numbers as doubles."""
    return x.astype(BOOL if dtype == BOOL else FLOAT)


def _located(node: Expr, index: Any, n: int) -> tuple[Any, Any]:
    """Indices within an axis of length `n` and, unless they are data, which were in range."""
    if (known := constant_value(node.inputs[1])) is not None:
        return jnp.where(index < 0, index + n, index) if (known < 0).any() else index, None
    wrapped = jnp.where(index < 0, index + n, index)
    valid = (wrapped >= 0) & (wrapped < n)
    return jnp.where(valid, wrapped, jnp.where(wrapped >= n, n - 1, 0)).astype(jnp.int64), valid


def _blank(values: Any, valid: Any, blank: float) -> Any:
    if valid is None:
        return values
    return jnp.where(valid.reshape(valid.shape + (1,) * (values.ndim - valid.ndim)), values, blank)


def _take(node: Expr, x: Any, index: Any) -> Any:
    if not len(x):
        return held_as(node.dtype, jnp.full(shape(node), jnp.nan))
    safe, valid = _located(node, index, len(x))
    values = x.at[safe].get(mode="promise_in_bounds")
    return _blank(values, valid, jnp.nan) if node.dtype == FLOAT else values


def _scatter_add(node: Expr, values: Any, index: Any) -> Any:
    result = jnp.zeros(shape(node))
    if not result.size:
        return result
    safe, valid = _located(node, index, len(result))
    values = _blank(values.astype(FLOAT), valid, 0.0)
    if safe.ndim:
        safe, values = in_equal_parts(safe), in_equal_parts(values)
    return result.at[safe].add(values, mode="promise_in_bounds")


def _index(node: Expr) -> tuple[Any, ...]:
    def plain(entry: Any) -> Any:
        if isinstance(entry, tuple):
            return tuple(map(plain, entry))
        return None if entry is None else int(entry)

    return python_index(plain(node.attrs["index"]))


def _unslice(node: Expr, x: Any) -> Any:
    return jnp.zeros(shape(node), x.dtype).at[_index(node)].set(x)


def _searchsorted(node: Expr, table: Any, values: Any) -> Any:
    search = partial(jnp.searchsorted, side="right" if node.attrs["right"] else "left")
    flat = values.reshape(*table.shape[:-1], -1)
    return jnp.vectorize(search, signature="(n),(m)->(m)")(table, flat).reshape(values.shape)


def _correlate(node: Expr, x: Any, weights: Any) -> Any:
    return jnp.vectorize(jnp.correlate, signature="(n),(k)->(m)")(x, weights)


def _nan_unless(is_good: Any, result: Any) -> Any:
    """A matrix of NaN for each one whose diagonal is not all good."""
    return jnp.where(is_good.all(-1)[..., None, None], result, jnp.nan)


def _diagonal(a: Any) -> Any:
    return jnp.diagonal(a, axis1=-2, axis2=-1)


def _cholesky(node: Expr, a: Any) -> Any:
    factor = lax.linalg.cholesky(a, symmetrize_input=False)
    return _nan_unless(_diagonal(factor) > 0, factor)


def _solve(node: Expr, a: Any, b: Any) -> Any:
    factors, _, order = lax.linalg.lu(a)
    solve = partial(lax.linalg.triangular_solve, factors, left_side=True)
    half = solve(jnp.take_along_axis(b, order[..., None], -2), lower=True, unit_diagonal=True)
    return _nan_unless(_diagonal(factors) != 0, solve(half, lower=False))


def _solve_triangular(node: Expr, a: Any, b: Any) -> Any:
    transposed = bool(node.attrs["transposed"])
    x = lax.linalg.triangular_solve(a, b, left_side=True, lower=True, transpose_a=transposed)
    return _nan_unless(_diagonal(a) != 0, x)


def _where_finite(function: Callable[..., Any]) -> Rule:
    """LAPACK may not return from a matrix that is not finite."""

    def rule(node: Expr, *stacks: Any) -> Any:
        ok = jnp.stack([jnp.isfinite(x).all((-2, -1), keepdims=True) for x in stacks]).all(0)
        return jnp.where(ok, function(*[jnp.where(ok, x, 0.0) for x in stacks]), jnp.nan)

    return rule


def _packed(row: Any, *matrices: Any) -> Any:
    return jnp.concatenate([row[..., None, :], *matrices], axis=-2)


def _eigh(a: Any) -> Any:
    vectors, values = lax.linalg.eigh(a, symmetrize_input=False)
    return _packed(values, vectors.mT)


def _svd(a: Any) -> Any:
    v, values, ut = jnp.linalg.svd(a.mT, full_matrices=False)  # for the signs of native code
    return _packed(values, v.mT, ut.mT)


def _qr(a: Any) -> Any:
    (q, r), (_, scales) = jnp.linalg.qr(a), jnp.linalg.qr(a, "raw")
    return _packed(jnp.sign(scales), r, q)


def _expm(a: Any) -> Any:
    """JAX halves the matrix once too seldom for full precision."""
    root = linalg.expm(a / 2, max_squarings=_MOST_SQUARINGS)
    return root @ root


def _expm_slope(a: Any, direction: Any) -> Any:
    n, size = a.shape[-1], abs(direction).max((-2, -1), keepdims=True)
    unit = jnp.where(size > 0, size, 1.0)
    return _expm(jnp.block([[a, direction / unit], [jnp.zeros_like(a), a]]))[..., :n, n:] * unit


def _on_doubles(rule: Rule) -> Rule:
    return lambda node, *inputs: rule(node, *[x.astype(FLOAT) for x in inputs])


_ARITHMETIC: dict[str, Rule] = {
    "sum": lambda node, x: x.sum(node.attrs["axes"]),
    "cumsum": lambda node, x: jnp.cumsum(x, -1),
    "argsort": lambda node, x: jnp.argsort(x, -1, stable=True),
    "searchsorted": _searchsorted,
    "correlate": _correlate,
    "matmul": lambda node, a, b: a @ b,
    "cholesky": _cholesky,
    "solve": _solve,
    "solve_triangular": _solve_triangular,
    "log_abs_det": lambda node, a: jnp.linalg.slogdet(a)[1],
    "det_sign": lambda node, a: jnp.linalg.slogdet(a)[0],
    "parted": lambda node, values: values,
    "eigh": _where_finite(_eigh),
    "svd": _where_finite(_svd),
    "qr": _where_finite(_qr),
    "expm": _where_finite(_expm),
    "expm_slope": _where_finite(_expm_slope),
}

RULES: dict[str, Rule] = {
    "broadcast_to": lambda node, x: jnp.broadcast_to(x, shape(node)),
    "reshape": lambda node, x: x.reshape(shape(node)),
    "transpose": lambda node, x: x.transpose(node.attrs["axes"]),
    "slice": lambda node, x: x[_index(node)],
    "unslice": _unslice,
    "take": _take,
    "scatter_add": _scatter_add,
    "max": lambda node, x: x.max(node.attrs["axes"]),
    "concatenate": lambda node, *parts: jnp.concatenate(
        [held_as(node.dtype, x) for x in parts], node.attrs["axis"]
    ),
    **{name: _on_doubles(rule) for name, rule in _ARITHMETIC.items()},
}
