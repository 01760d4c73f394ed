"""A log-density in terms of the logarithms and one power of a positive variable's elements."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ppl.graph import (
    Expr,
    Placeholder,
    as_expr,
    constant_value,
    ops,
    rebuild,
    single_value,
    toposort,
)

_POWER = {"Gamma": 1.0, "InverseGamma": -1.0}
_RAISING = {ops.square: 2.0, ops.sqrt: 0.5, ops.abs_: 1.0, ops.negative: 1.0}


class _Monomial(NamedTuple):
    """An array whose elements are each `c * x**power`, with `c` free of the variable.

    Where `which` is i, x is the variable's i-th element, counted from 1; where it is -i, x is one
    minus that element; and where it is 0 the array does not depend on the variable.
    """

    which: Expr
    power: float
    reference: Expr  # the array at one fixed value of the variable; `c` itself if that is 1
    is_plain: bool  # c and the power are 1


def in_statistics(logp: Expr, leaf: Expr, family: str) -> tuple[Expr, Expr, Expr] | None:
    """`logp` up to a constant over new leaves, `logs` and `powers`, that `which` indexes.

    It is None if the variable is used in any other way. The result may well be non-linear.
    """
    return _Rewriter(leaf, family).rewrite(logp)


class _Rewriter:
    def __init__(self, leaf: Expr, family: str) -> None:
        self.leaf, self.family = leaf, family
        self.logs = Placeholder("logs", (2 * leaf.size + 1,))
        self.powers = Placeholder("powers", (leaf.size + 1,))
        which = as_expr(np.arange(1, leaf.size + 1).reshape(leaf.shape))
        reference = as_expr(np.full(leaf.shape, 1.0 if family in _POWER else 0.5))
        self.monomials = {leaf: _Monomial(which, 1.0, reference, True)}
        self.new: dict[Expr, Expr] = {}  # for the other nodes that depended on the variable
        self.in_statistics: set[Expr] = {self.logs, self.powers}

    def rewrite(self, logp: Expr) -> tuple[Expr, Expr, Expr] | None:
        for node in toposort([logp]):
            if not any(x in self.monomials or x in self.new for x in node.inputs):
                continue
            if (settled := self._settled(node)) is not None:
                self.new[node] = settled
            elif (monomial := self._monomial(node)) is not None:
                self.monomials[node] = monomial
            else:
                inputs = [self._linear(x) for x in node.inputs]
                if any(x is None for x in inputs):
                    return None
                self.new[node] = rebuild(node, inputs)  # type: ignore[arg-type]
                if not self.in_statistics.isdisjoint(node.inputs) or self._has_monomial(node):
                    self.in_statistics.add(node)
        result = self._linear(logp)
        return None if result is None else (result, self.logs, self.powers)

    def _has_monomial(self, node: Expr) -> bool:
        return any(x in self.monomials for x in node.inputs)

    def _linear(self, node: Expr) -> Expr | None:
        monomial = self.monomials.get(node)
        if monomial is None:
            return self.new.get(node, node)
        if not math.isclose(monomial.power, _POWER.get(self.family, math.nan)):
            return None
        return monomial.reference * ops.take(self.powers, monomial.which)

    def _at_reference(self, node: Expr) -> Expr:
        return rebuild(
            node,
            [
                self.monomials[x].reference if x in self.monomials else self.new.get(x, x)
                for x in node.inputs
            ],
        )

    def _settled(self, node: Expr) -> Expr | None:
        """Logarithms of monomials, and functions of them that are constant over the support."""
        op, first = node.op, node.inputs[0]
        if op is ops.fill:
            value = self._linear(node.inputs[1])
            if node.inputs[1] in self.monomials or node.inputs[1] in self.in_statistics:
                self.in_statistics.add(node)
            return None if value is None else ops.broadcast_to(value, shape=node.shape)
        if op.is_inequality or op in (ops.equal, ops.not_equal):
            for side, other in (node.inputs, node.inputs[::-1]):
                if side in self.monomials:
                    below_one = self.monomials[side].is_plain and self.family not in _POWER
                    limit = single_value(other)
                    if limit in (0, math.inf, -math.inf) or (below_one and limit == 1):
                        return self._at_reference(node)
        if first not in self.monomials:
            return None
        which, power, _, is_plain = self.monomials[first]
        if op in (ops.isfinite, ops.isnan):
            return self._at_reference(node)
        if op is ops.sum_ and node.attrs["axes"] == (first.ndim - 1,) and is_plain:
            return (
                ops.broadcast_to(as_expr(1.0), shape=node.shape)
                if self._sums_to_one(first)
                else None
            )
        if op is ops.log1p and first.op is ops.negative and self._is_probability(first.inputs[0]):
            which = -which
        elif op is not ops.log:
            return None
        self.in_statistics.add(node)
        # The constant matters only if the logarithm is not used linearly, which is refused later.
        return power * ops.take(self.logs, which)

    def _is_probability(self, node: Expr) -> bool:
        return self.family == "Beta" and node in self.monomials and self.monomials[node].is_plain

    def _sums_to_one(self, node: Expr) -> bool:
        """Whether the last axis holds all of one simplex, or a probability and its complement."""
        while (which := constant_value(self.monomials[node].which)) is None:
            source = node.inputs[0]
            keeps_rows = node.op in (ops.reshape, ops.broadcast_to) or (
                node.op is ops.take and source.ndim > 1
            )
            if node.op is ops.slice_:
                keeps_rows = all(entry in (None, ops.ALL) for entry in node.attrs["index"])
            if not keeps_rows or node.shape[-1:] != source.shape[-1:]:
                return False
            node = source
        rows = np.sort(which, axis=-1)
        if self.family == "Beta":
            return rows.shape[-1] == 2 and bool(rows.all() and not rows.sum(axis=-1).any())
        if self.family != "Dirichlet" or rows.shape[-1] != (length := self.leaf.shape[-1]):
            return False
        first = (rows[..., :1] - 1) // length * length + 1
        return bool(rows.all() and (rows == first + np.arange(length)).all())

    def _monomial(self, node: Expr) -> _Monomial | None:
        op, inputs = node.op, node.inputs
        if not self.in_statistics.isdisjoint(inputs):
            return None
        found = [self.monomials.get(x) for x in inputs]
        present = [monomial for monomial in found if monomial is not None]
        if not present:
            return None
        which, power, _, is_plain = present[0]

        if op.selects or op in (ops.concatenate, ops.where):
            if any(not math.isclose(monomial.power, power) for monomial in present):
                return None
            choosing = {ops.take: 1, ops.where: 0}.get(op)
            if choosing is not None and found[choosing] is not None:
                return None
            parts = [
                self.new.get(x, x)
                if position == choosing
                else ops.broadcast_to(as_expr(0), shape=x.shape)
                if monomial is None
                else monomial.which
                for position, (x, monomial) in enumerate(zip(inputs, found, strict=True))
            ]
            which, is_plain = rebuild(node, parts), all(m.is_plain for m in present)
        elif op is ops.subtract and single_value(inputs[0]) == 1:
            if not self._is_probability(inputs[1]):
                return None
            which = -which
        elif op in _RAISING:
            power, is_plain = power * _RAISING[op], False
        elif op is ops.power and (exponent := single_value(inputs[1])) is not None:
            power, is_plain = power * exponent, False
        elif op in (ops.multiply, ops.mul_left_zero_wins, ops.divide):
            if any(monomial.which is not which for monomial in present):
                return None
            a, b = (0.0 if monomial is None else monomial.power for monomial in found)
            power = a - b if op is ops.divide else a + b
            unit = found[1] is None and single_value(self.new.get(inputs[1], inputs[1])) == 1
            is_plain = is_plain and unit
        else:
            return None
        if which.shape != node.shape:
            which = ops.broadcast_to(which, shape=node.shape)
        return _Monomial(which, power, self._at_reference(node), is_plain)
