"""Terms rewritten, exactly, over the sufficient statistics of a positive variable.

Those are log(x), log(1 - x) and powers of x.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

import numpy as np

from ppl.graph import (
    Expr,
    Placeholder,
    Shape,
    all_values,
    as_expr,
    constant_value,
    dependents,
    ops,
    rebuild,
    single_value,
    stabilise,
    substitute,
    toposort,
)
from ppl.structure.linear_form import LinearForm, NoForm, linear_form, selected, spread

Domain = Literal["positive", "unit", "simplex"]

_RAISING = {ops.square: 2.0, ops.sqrt: 0.5, ops.abs_: 1.0, ops.negative: 1.0}
_ONE, _NONE = as_expr(1.0), as_expr(0)


class _Monomial(NamedTuple):
    """An array of `factor * x**power * (1 - x)**complement`.

    Where `which` is i, x is the variable's i-th element, counted from 1; where it is -i, x is one
    minus that element; and where it is 0 the array holds `fixed` instead.
    """

    which: Expr
    factor: Expr
    power: float
    complement: float = 0.0
    fixed: Expr | None = None

    @property
    def exponents(self) -> tuple[float, float]:
        return self.power, self.complement

    @property
    def is_probability(self) -> bool:
        return self._is_unit and self.exponents in ((1, 0), (0, 1))

    @property
    def is_odds(self) -> bool:
        return self._is_unit and self.exponents in ((1, -1), (-1, 1))

    @property
    def _is_unit(self) -> bool:
        return all_values(self.factor, lambda value: value == 1)

    def or_fixed(self, value: Expr, function: Callable[[Expr], Expr] = as_expr) -> Expr:
        if self.fixed is None:
            return value
        return ops.where(ops.equal(self.which, 0), function(self.fixed), value)


class Statistics:
    """New leaves for the statistics of the leaf `variable`, and terms in those."""

    def __init__(self, variable: Expr, domain: Domain) -> None:
        self.domain, self._variable, self._shape = domain, variable, variable.shape
        self.log, self.log_complement = (Placeholder(x, self._shape) for x in ("log", "log1m"))
        self.powers: dict[float, Placeholder] = {}
        self._positions = np.arange(1, variable.size + 1)
        which = as_expr(self._positions.reshape(self._shape))
        self._monomials = {variable: _Monomial(which, _ONE, 1.0)}
        self._new: dict[Expr, Expr] = {}  # for the other nodes that depend on the variable
        self._varying: set[Expr] = {variable}

    @property
    def leaves(self) -> list[Placeholder]:
        return [self.log, self.log_complement, *self.powers.values()]

    def of_family(self, power: float = 1.0) -> list[Placeholder]:
        """Those of a Dirichlet, of a Beta, or of a variable whose `power` is a Gamma."""
        if self.domain == "positive":
            return [self.log, self._power(power)]
        return [self.log, self.log_complement] if self.domain == "unit" else [self.log]

    def linear(self, logp: Expr, wanted: Sequence[Expr] = ()) -> tuple[Expr, LinearForm]:
        """A stabilised term over the statistics, provably linear in those `wanted`; or `NoForm`."""
        (rewritten,) = stabilise([self._rewrite(self._without_log_links(logp))])
        form = linear_form([rewritten], self.leaves)
        conditions = [part.node for part in form.conditions]
        if not dependents(conditions, self.leaves).isdisjoint(conditions):
            raise NoForm
        if not {part.node for part in form.parts} <= set(wanted or self.leaves):
            raise NoForm
        return rewritten, form

    def _without_log_links(self, logp: Expr) -> Expr:
        """exp(log(x) + b) as x exp(b)."""
        moved = dependents([logp], [self._variable])

        def exponential(x: Expr) -> Expr:
            if x in moved and x.op is ops.log:
                return x.inputs[0]
            if x in moved and x.op is ops.add and not moved.issuperset(x.inputs):
                return exponential(x.inputs[0]) * exponential(x.inputs[1])
            if x in moved and x.op.selects:
                return rebuild(x, [exponential(x.inputs[0]), *x.inputs[1:]])
            return ops.exp(x)

        links = [x for x in toposort([logp]) if x in moved and x.op is ops.exp]
        return substitute([logp], {x: exponential(x.inputs[0]) for x in links})[0]

    def _rewrite(self, logp: Expr) -> Expr:
        for node in toposort([logp]):
            if node in self._new or node in self._monomials:
                continue
            if not any(x in self._monomials or x in self._new for x in node.inputs):
                continue
            if (constant := self._constant(node)) is not None:
                self._new[node] = spread(constant, node.shape)
                continue
            if not self._varying.isdisjoint(node.inputs):
                self._varying.add(node)
            if (monomial := self._monomial(node)) is not None:
                self._monomials[node] = monomial
            elif (logarithm := self._logarithm(node)) is not None:
                self._new[node] = spread(logarithm, node.shape)
            elif node.op is ops.fill:
                self._new[node] = spread(self._rewritten(node.inputs[1]), node.shape)
            else:
                self._new[node] = rebuild(node, [self._rewritten(x) for x in node.inputs])
        return self._rewritten(logp)

    def _rewritten(self, node: Expr) -> Expr:
        if (monomial := self._monomials.get(node)) is None:
            return self._new.get(node, node)
        which, value, power, complement, _ = monomial
        if complement:
            raise NoForm
        if power:
            value = value * self._at(self._power(power), which)
        return spread(monomial.or_fixed(value), node.shape)

    def _power(self, power: float) -> Placeholder:
        return self.powers.setdefault(round(power, 12), Placeholder("power", self._shape))

    def _at(self, statistic: Expr, which: Expr) -> Expr:
        known = constant_value(which)
        if known is not None and np.array_equal(known.ravel(), self._positions):
            return statistic if which.shape == self._shape else statistic.reshape(which.shape)
        return ops.take(statistic.reshape(-1), ops.maximum(which - 1, 0))

    def _logs_at(self, own: Expr, mirrored: Expr, which: Expr) -> Expr:
        if self.domain != "unit" or all_values(which, lambda value: value >= 0):
            return self._at(own, which)
        both = ops.zeros((1,)), own.reshape(-1), mirrored.reshape(-1)[::-1]
        return ops.take(ops.concatenate(*both, axis=0), which)

    def _constant(self, node: Expr) -> Expr | None:
        """The value of a node that is the same all over the support."""
        op, found = node.op, [self._monomials.get(x) for x in node.inputs]
        if op is ops.fill and node.inputs[1] not in self._varying:
            return self._rewritten(node.inputs[1])
        if op.is_inequality or op in (ops.equal, ops.not_equal):
            for side, monomial in enumerate(found):
                limit = single_value(self._new.get(other := node.inputs[1 - side], other))
                if monomial is None or limit is None:
                    continue
                below_one = self.domain != "positive" and monomial.is_probability
                if limit in (0, np.inf, -np.inf) or (below_one and limit == 1):
                    pair = monomial.or_fixed(monomial.factor * 0.5), as_expr(limit)
                    return op(*(pair[::-1] if side else pair))
        if (first := found[0]) is None:
            return None
        if op in (ops.isfinite, ops.isnan):
            return op(first.or_fixed(first.factor))
        is_row_sum = op is ops.sum_ and node.attrs["axes"] == (node.inputs[0].ndim - 1,)
        if is_row_sum and first.is_probability and self._is_whole(node.inputs[0]):
            return _ONE
        return None

    def _is_whole(self, node: Expr) -> bool:
        """Whether the last axis holds all of one simplex, or a probability and its complement."""
        while (which := constant_value(self._monomials[node].which)) is None:
            source = node.inputs[0]
            keeps_rows = node.op in (ops.reshape, ops.broadcast_to) or (
                node.op is ops.take and source.ndim > 1
            )
            if node.op is ops.slice_:
                keeps_rows = all(entry in (None, ops.ALL) for entry in node.attrs["index"])
            if not keeps_rows or node.shape[-1:] != source.shape[-1:]:
                return False
            node = source
        rows = np.sort(np.broadcast_to(which, node.shape), axis=-1)
        if self.domain == "unit":
            return rows.shape[-1] == 2 and bool(rows.all() and not rows.sum(axis=-1).any())
        if self.domain != "simplex" or rows.shape[-1] != (length := self._shape[-1]):
            return False
        first = (rows[..., :1] - 1) // length * length + 1
        return bool(rows.all() and (rows == first + np.arange(length)).all())

    def _logarithm(self, node: Expr) -> Expr | None:
        monomial = self._monomials.get(node.inputs[0])
        if monomial is None or node.op not in (ops.log, ops.log1p):
            return None
        live = monomial if node.op is ops.log else self._one_plus(monomial)
        if live is None:
            return None
        total, logs = ops.log(live.factor), (self.log, self.log_complement)
        for weight, (own, mirrored) in zip(live.exponents, (logs, logs[::-1]), strict=True):
            total = total + weight * self._logs_at(own, mirrored, live.which) if weight else total
        return monomial.or_fixed(total, node.op)

    def _one_plus(self, monomial: _Monomial) -> _Monomial | None:
        """1 - p, and 1 + p / (1 - p), which is 1 / (1 - p)."""
        which, factor, power, complement, _ = monomial
        if self.domain != "unit":
            return None
        if monomial._replace(factor=-factor).is_probability:
            return _Monomial(which, _ONE, complement, power)
        if monomial.is_odds:
            return _Monomial(which, _ONE, min(power, 0), min(complement, 0))
        return None

    def _monomial(self, node: Expr) -> _Monomial | None:
        op, found = node.op, [self._monomials.get(x) for x in node.inputs]
        present = [x for x in found if x is not None]
        if not present or sum(x in self._varying for x in node.inputs) > len(present):
            return None
        inputs = [self._new.get(x, x) for x in node.inputs]
        if op.selects and found[0] is not None and len(present) == 1:
            which, factor, power, complement, fixed = found[0]
            node = rebuild(node, inputs)
            fixed = None if fixed is None else selected(node, fixed)
            return _Monomial(
                selected(node, which), selected(node, factor), power, complement, fixed
            )
        if op is ops.concatenate or (op is ops.where and found[0] is None):
            return _joined(node, inputs, found)
        if not op.is_elementwise or not _are_equal(present[0].which, present[-1].which):
            return None
        pairs = list(zip(inputs, found, strict=True))
        made = self._elementwise(node, [x if m is None else m.factor for x, m in pairs], found)
        if made is None or any(m.fixed is None for m in present):
            return made and made._replace(fixed=None)
        return made._replace(fixed=op(*[x if m is None else m.fixed for x, m in pairs]))

    def _elementwise(
        self, node: Expr, factors: list[Expr], found: list[_Monomial | None]
    ) -> _Monomial | None:
        op, (first, *others) = node.op, [x for x in found if x is not None]
        which, factor, power, complement, _ = first
        if op in _RAISING or (op is ops.power and found[1] is None):
            if (exponent := _RAISING.get(op) or single_value(factors[1])) is None:
                return None
            return _Monomial(which, op(*factors), power * exponent, complement * exponent)
        if op in (ops.add, ops.subtract):
            if others:
                alike = first.exponents == others[0].exponents
                return first._replace(factor=op(*factors)) if alike else None
            if found[0] is None:
                is_one = single_value(factors[0]) == 1
                return self._one_plus(first._replace(factor=op(0.0, factor))) if is_one else None
            return self._one_plus(first) if single_value(op(0, factors[1])) == 1 else None
        if op in (ops.multiply, ops.divide):
            left, right = (np.array((0.0, 0.0) if x is None else x.exponents) for x in found)
            exponents = left - right if op is ops.divide else left + right
            return _Monomial(which, _product(node, *factors), *exponents.tolist())
        return None


def _joined(node: Expr, inputs: list[Expr], found: list[_Monomial | None]) -> _Monomial | None:
    """Monomials that are concatenated or chosen between, with one another or with other values."""
    condition = inputs[: node.op is ops.where]
    first = next(x for x in found if x is not None)
    parts: list[tuple[Shape, Expr, Expr | None, Expr | None]] = []
    for x, own in list(zip(inputs, found, strict=True))[len(condition) :]:
        if own is None:
            parts.append((x.shape, _NONE, None, x))
        elif first.exponents in (own.exponents, own.exponents[::-1]):
            which = own.which if own.exponents == first.exponents else -own.which
            parts.append((x.shape, which, own.factor, own.fixed))
        else:
            return None
    shapes, positions, factors, fixed = zip(*parts, strict=True)

    def join(arrays: Sequence[Expr | None]) -> Expr:
        filled = [_ONE if x is None else x for x in arrays]
        return rebuild(node, [*condition, *map(spread, filled, shapes)])

    numbers = {single_value(x) for x in factors if x is not None}
    factor = join(factors) if None in numbers or len(numbers) > 1 else as_expr(numbers.pop())
    has_fixed = any(x is not None for x in fixed)
    return _Monomial(join(positions), factor, *first.exponents, join(fixed) if has_fixed else None)


def _are_equal(a: Expr, b: Expr) -> bool:
    return a is b or all_values(ops.equal(a, b), lambda same: same)


def _product(node: Expr, a: Expr, b: Expr) -> Expr:
    """A product or quotient in which a factor cancels itself, as a NegativeBinomial's `n` does."""
    if node.op is ops.divide and a is b:
        return _ONE
    if single_value(b) == 1:
        return a
    return b if node.op is ops.multiply and single_value(a) == 1 else node.op(a, b)
