"""A log-density as a quadratic in some leaves plus a remainder."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ppl.graph import (
    Expr,
    Pass,
    as_expr,
    constant_value,
    dependents,
    evaluate,
    leaves,
    ops,
    substitute,
    toposort,
)
from ppl.graph.analysis.degree import degrees, is_linear

unguarded = Pass("unguarded")
unguarded.rule(ops.guard)(lambda node: node.inputs[1])


class Product(NamedTuple):
    """`sum(weight * left * right)`, or of `left @ right`, for affine `left` and `right`."""

    weight: Expr
    left: Expr
    right: Expr
    is_matmul: bool = False


class Quadratic:
    """The scalar `logp`, where it is finite, as `polynomial + remainder` in `latents`.

    The polynomial's part of degree two is the sum of `products`. The remainder sees the latents
    only through `predictors`, which are affine in them.
    """

    def __init__(self, logp: Expr, latents: Sequence[Expr]) -> None:
        self.is_bounded = _bounds(logp, latents)
        (logp,) = unguarded([logp])
        degree = degrees([logp], latents)
        self.products: list[Product] = []
        others: dict[Expr, Expr] = {}
        weights = {logp: as_expr(1.0)}
        for node in reversed(toposort([logp])):
            if node not in weights or degree.get(node, 0) < 2 or not node.size:
                continue
            weight, moved = weights[node], [i for i, x in enumerate(node.inputs) if x in degree]
            if is_linear(node, moved):
                shares = node.op.backward(moved, weight, node, *node.inputs, **node.attrs)
                for i, share in zip(moved, map(as_expr, shares), strict=True):
                    x = node.inputs[i]
                    weights[x] = weights[x] + share if x in weights else share
            elif degree[node] == 2:
                is_matmul = node.op is ops.matmul
                self.products.append(Product(weight, node.inputs[0], node.inputs[-1], is_matmul))
            else:
                others[node] = weight

        (self.polynomial,) = substitute([logp], {x: ops.zeros(x.shape) for x in others})
        self.remainder = sum((ops.total(w * x) for x, w in others.items()), as_expr(0.0))
        affine = {x for x, own in degree.items() if own == 1}
        self.predictors = [x for x in toposort(others, stop=affine) if x in affine and x.size]
        for number, x in enumerate(self.predictors):
            # An ordinal's outer cutpoints are infinite, and a site there would be NaN.
            if (infinite := _infinite_part(x)).any():
                self.predictors[number] = finite = ops.where(infinite != 0, 0.0, x)
                (self.remainder,) = substitute([self.remainder], {x: finite + infinite})

    @property
    def is_exact(self) -> bool:
        """Whether the latents are Gaussian, given everything else."""
        return not (self.predictors or self.is_bounded)


def _infinite_part(x: Expr) -> np.ndarray:
    """The elements that an infinite constant makes infinite, and zero for the others."""
    constants = (constant_value(node) for node in toposort([x]) if not node.inputs)
    if not any(value is not None and np.isinf(value).any() for value in constants):
        return np.zeros(())
    with np.errstate(all="ignore"):
        (value,) = evaluate([x], {leaf: np.zeros(leaf.shape) for leaf in leaves([x])})
    return np.where(np.isinf(value), value, 0.0)


def _bounds(logp: Expr, latents: Sequence[Expr]) -> bool:
    """Whether a guard rules out some finite values of the latents."""
    conditions = [node.inputs[0] for node in toposort([logp]) if node.op is ops.guard]
    degree = degrees(conditions, latents)
    always = {
        node: ops.fill(ops.zeros(node.shape), as_expr(node.op is ops.isfinite))
        for node in toposort(conditions)
        if node.op in (ops.isfinite, ops.isnan) and degree.get(node.inputs[0]) == 1
    }
    conditions = substitute(conditions, always)
    return not dependents(conditions, latents).isdisjoint(conditions)
