"""The ratio of a density at one more of a count to that at the count, read from the graph.

It is known where the log-density is a weighted sum of n, of squares and logarithms of linear
functions of n, and of log-gammas of n or -n plus a shift, within bounds that data give.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ppl.distributions.special import log_choose
from ppl.graph import (
    FLOAT,
    Expr,
    as_expr,
    constant_value,
    dependents,
    ops,
    single_value,
    stabilise,
    substitute,
    toposort,
)
from ppl.graph.analysis.values import is_nonnegative
from ppl.structure.linear_form import NoForm, Part, linear_form, selected, spread
from ppl.structure.selections import only_selects, selected_positions

_MOST_REPEATS = 100  # of one log-gamma, by its weight
_MIRRORED = {ops.less: True, ops.less_equal: True, ops.greater: False, ops.greater_equal: False}
_NO_BOUND = "no bound is known for the tail of its sum, given the way that the model uses it"


class Series(NamedTuple):
    """The inputs of `ops.series`. Only the first `moving` pairs have shifts that are not known."""

    slope: Expr
    curve: Expr
    shifts: Expr
    table: Expr
    moving: int


class _Affine(NamedTuple):
    """`slope * n + offset`, for the elements n at flat positions `which`."""

    which: np.ndarray
    slope: Expr
    offset: Expr


class _Factors(NamedTuple):
    """Flat lists of `slope * n + shift`, for the elements `which`."""

    which: np.ndarray
    slope: np.ndarray
    shift: Expr


def count_series(
    logps: Sequence[Expr], count: Expr, least: float = -np.inf, is_for_draws: bool = False
) -> Series:
    """The series of each element of the leaf `count`, from stabilised terms; or `NoForm`.

    It begins no lower than `least`. One that `is_for_draws` may end at an unknown number.
    """
    form = linear_form(_plain_binomials(logps), [count])
    nodes = [part.node for part in (*form.parts, *form.conditions)]
    reader = _Reader(count, nodes, least, is_for_draws)
    for part in form.conditions:
        reader.restrict(part)
    for part in form.parts:
        reader.add(part)
    return reader.series()


def above_zero(logps: Sequence[Expr], count: Expr) -> list[Expr] | None:
    """Terms that treat a count of 0 apart, as they are for the counts above; else None."""
    chosen = {}
    for node in toposort(logps):
        test = node.inputs[0] if node.op is ops.where else node
        is_test = test.op in (ops.equal, ops.not_equal, ops.greater, ops.less_equal)
        tests_count = test is not node and is_test and test.inputs[0] is count
        if tests_count and single_value(test.inputs[1]) == 0:
            chosen[node] = node.inputs[1 if test.op.compute(1, 0) else 2]
    if not chosen:
        return None
    plain = substitute(logps, {node: spread(x, node.shape) for node, x in chosen.items()})
    return above_zero(plain, count) or plain


def _plain_binomials(logps: Sequence[Expr]) -> list[Expr]:
    """Binomial coefficients without the choice between k and n - k, which is only for accuracy."""
    plain = {}
    for node in toposort(logps):
        if node.op is ops.subtract and node.inputs[0].op is ops.log_rising:
            first, fewer = node.inputs[0].inputs
            if fewer.op is ops.minimum and first.op is ops.add and first.inputs[0].inputs:
                n, k = first.inputs[0].inputs[0], fewer.inputs[0]
                if stabilise([log_choose(n, k)])[0] is node:
                    plain[node] = ops.gammaln(n + 1) - ops.gammaln(k + 1) - ops.gammaln(n - k + 1)
    return substitute(logps, plain)


def _flat(x: Any, shape: tuple[int, ...]) -> np.ndarray:
    return np.broadcast_to(x, shape).ravel()


def _known(x: Expr, shape: tuple[int, ...]) -> np.ndarray:
    if (value := constant_value(x)) is None:
        raise NoForm(_NO_BOUND)
    return _flat(value, shape).astype(float)


def _value_or_inf(x: Expr) -> np.ndarray:
    return np.full(x.shape, np.inf) if (value := constant_value(x)) is None else value


class _Reader:
    def __init__(self, count: Expr, nodes: list[Expr], least: float, is_for_draws: bool) -> None:
        self._size, self._moved = count.size, dependents(nodes, [count])
        positions = np.arange(count.size).reshape(count.shape)
        self._affine = {count: _Affine(positions, as_expr(1.0), as_expr(0.0))}
        for node in toposort(nodes):
            if node in self._moved and node is not count and (own := self._derived(node)):
                self._affine[node] = own
        self._low, self._high = np.full(count.size, least), np.full(count.size, np.inf)
        self._unknown_high = ops.zeros((count.size,)) + np.inf if is_for_draws else None
        self._slope = self._curve = ops.zeros((count.size,))
        self._above: list[_Factors] = []
        self._below: list[_Factors] = []
        self._powers: list[tuple[_Factors, np.ndarray]] = []
        self._needs_nonnegative = False

    def _derived(self, node: Expr) -> _Affine | None:
        op, found = node.op, [self._affine.get(x) for x in node.inputs]
        present = [x for x in found if x is not None]
        if len(present) < sum(x in self._moved for x in node.inputs):
            return None
        which, slope, offset = present[0]
        if only_selects(node):
            positions = selected_positions(node, which)
            return _Affine(positions, selected(node, slope), selected(node, offset))
        if op is ops.to_float or (op is ops.fill and found[1] is not None):
            return present[-1]
        if op in (ops.add, ops.subtract, ops.negative):
            return None if np.any(which != present[-1].which) else self._combined(op, node.inputs)
        if len(present) == 1 and (op is ops.multiply or (op is ops.divide and found[0])):
            other = node.inputs[1 if found[0] else 0]
            offset = offset if single_value(offset) == 0 else op(offset, other)
            return _Affine(which, op(slope, other), offset)
        return None

    def _combined(self, op: Any, inputs: Sequence[Expr]) -> _Affine:
        if any(x in self._moved and x not in self._affine for x in inputs):
            raise NoForm(self._reason(inputs))
        which, *others = [self._affine[x].which for x in inputs if x in self._moved]
        if any(np.any(which != other) for other in others):
            raise NoForm("the model ties its elements together")
        parts = [self._affine.get(x) or _Affine(which, as_expr(0.0), x) for x in inputs]
        slope, offset = stabilise([op(*[x[i] for x in parts]).astype(FLOAT) for i in (1, 2)])
        return _Affine(which, slope, offset)

    def _of(self, x: Expr) -> _Affine:
        return self._combined(ops.to_float, [x])

    def _reason(self, nodes: Sequence[Expr]) -> str:
        ties = ops.sum_, ops.matmul, ops.cumsum, ops.add, ops.subtract
        is_tied = self._size > 1 and any(
            node.op in ties and all(x in self._affine for x in node.inputs)
            for node in toposort(nodes)
            if node in self._moved and node not in self._affine
        )
        return "the model ties its elements together" if is_tied else _NO_BOUND

    def restrict(self, part: Part) -> None:
        """Narrow each element's range to where a condition can hold."""
        weight, node, shape = part
        if node not in self._moved:
            return
        if node.op is ops.logical_and or node.op is ops.broadcast_to:
            for x in node.inputs:
                self.restrict(Part(weight, x, shape))
            return
        if node.op is ops.isfinite and node.inputs[0] in self._affine:
            return
        if node.op is ops.equal and node.inputs[0].op is ops.floor:
            _, slope, offset = self._of(node.inputs[1])
            is_whole = (
                not (_known(slope, shape) % 1).any() and not (_known(offset, shape) % 1).any()
            )
            if is_whole and node.inputs[0].inputs[0] is node.inputs[1]:
                return
        if node.op not in _MIRRORED:
            raise NoForm(self._reason([node]))
        which, slope, offset = self._combined(
            ops.subtract, node.inputs[::-1] if _MIRRORED[node.op] else node.inputs
        )
        is_strict = node.op in (ops.less, ops.greater)
        if constant_value(slope) is None or constant_value(offset) is None:
            if any(single_value(x) in (np.inf, -np.inf) for x in node.inputs):
                return  # which holds at every n or at none
            is_own = np.array_equal(_flat(which, shape), np.arange(self._size))
            if self._unknown_high is not None and is_own and single_value(slope) == -1:
                high = ops.ceil(offset) - 1 if is_strict else ops.floor(offset)
                self._unknown_high = ops.minimum(
                    self._unknown_high, spread(high, shape).reshape(-1)
                )
                return
            if not (is_nonnegative(slope) and is_nonnegative(offset)):
                raise NoForm("its bounds depend on unknown values")
            self._needs_nonnegative = True
            if constant_value(offset) is None:
                return
            slope, offset = as_expr(1.0), ops.sign(offset)
        active = _known(weight, shape) != 0
        slopes, offsets = _known(slope, shape)[active], _known(offset, shape)[active]
        self._narrow(_flat(which, shape)[active], slopes, offsets, is_strict)

    def _narrow(self, which: Any, slope: np.ndarray, offset: np.ndarray, is_strict: bool) -> None:
        """To where `slope * n + offset` is at least 0, or above it."""
        with np.errstate(all="ignore"):
            edge = -offset / np.abs(slope)
        least = np.floor(edge) + 1 if is_strict else np.ceil(edge)
        np.maximum.at(self._low, which[slope > 0], least[slope > 0])
        np.minimum.at(self._high, which[slope < 0], -least[slope < 0])

    def add(self, part: Part) -> None:
        weight, node, shape = part
        if node in self._affine:
            which, slope, _ = self._affine[node]
            self._slope += self._by_element(part.slope() * slope, which, node.shape)
        elif node.op is ops.square:
            which, slope, offset = self._of(node.inputs[0])
            self._curve += self._by_element(weight * slope * slope, which, shape)
            self._slope += self._by_element(2 * weight * slope * offset, which, shape)
        elif node.op is ops.gammaln:
            self._add_gamma(self._of(node.inputs[0]), _known(weight, shape), shape)
        elif node.op is ops.log_rising:
            self._add_gamma(self._combined(ops.add, node.inputs), _known(weight, shape), shape)
            if node.inputs[0] in self._moved:
                self._add_gamma(self._of(node.inputs[0]), -_known(weight, shape), shape)
        elif node.op in (ops.log, ops.log1p):
            argument = self._combined(ops.add, [node.inputs[0], as_expr(node.op is ops.log1p) + 0])
            self._add_log(argument, _known(weight, shape), shape)
        else:
            raise NoForm(self._reason([node]))

    def _by_element(self, values: Expr, which: np.ndarray, shape: tuple[int, ...]) -> Expr:
        values, flat = spread(values, shape).reshape(-1), _flat(which, shape)
        if np.array_equal(flat, np.arange(self._size)):
            return values
        return ops.scatter_add(values, as_expr(flat), length=self._size)

    def _add_gamma(self, argument: _Affine, weights: np.ndarray, shape: tuple[int, ...]) -> None:
        """Γ(x + 1) / Γ(x) is x, and Γ(x - 1) / Γ(x) is 1 / (x - 1)."""
        slopes, which = _known(argument.slope, shape), _flat(argument.which, shape)
        if not np.isin(slopes, (-1, 0, 1)).all() or (weights % 1).any():
            raise NoForm(_NO_BOUND)
        if np.abs(weights).max() > _MOST_REPEATS:
            raise NoForm(_NO_BOUND)
        shifts = spread(argument.offset, shape).reshape(-1) - 1.0 * (slopes < 0)
        for side, sign in (self._above, 1), (self._below, -1):
            repeats = np.maximum(sign * weights * slopes, 0).astype(int)
            if (rows := np.repeat(np.arange(slopes.size), repeats)).size:
                side.append(_Factors(which[rows], slopes[rows], ops.take(shifts, as_expr(rows))))

    def _add_log(self, argument: _Affine, weights: np.ndarray, shape: tuple[int, ...]) -> None:
        which, slope, offset = argument
        if constant_value(slope) is None:
            if not (is_nonnegative(slope) and is_nonnegative(offset)):
                raise NoForm(_NO_BOUND)
            slope, offset = as_expr(1.0), offset if single_value(offset) == 0 else offset / slope
        slopes = _known(slope, shape)
        if not (rows := np.flatnonzero(weights * slopes)).size:
            return
        shifts = ops.take(spread(offset, shape).reshape(-1), as_expr(rows))
        factors = _Factors(_flat(which, shape)[rows], slopes[rows], shifts)
        if (known := constant_value(shifts)) is not None:
            self._narrow(factors.which, factors.slope, known, is_strict=True)
        elif (slopes < 0).any() or not is_nonnegative(offset):
            raise NoForm("its bounds depend on unknown values")
        else:
            self._needs_nonnegative = True
        self._powers.append((factors, weights[rows]))

    def series(self) -> Series:
        low, high = self._low, self._high
        if not np.isfinite(low).all() or (self._needs_nonnegative and low.min() < 0):
            raise NoForm("it has no lower bound")
        if (low > high).any():
            raise NoForm("the data leave it no possible value")
        for which, slope, shift in self._above + self._below:
            if (known := constant_value(shift)) is not None:
                ends = np.where(slope > 0, low[which], high[which] - 1)
                if np.any((slope * ends + known <= 0) & (low < high)[which]):
                    raise NoForm(_NO_BOUND)
        logs = [factors for factors, _ in self._powers]
        stepped = [x._replace(shift=x.shift + x.slope) for x in logs]
        weighted = [x._replace(slope=w) for x, w in self._powers]
        first = [self._columns(x, by_size=False) for x in (stepped, logs, weighted)]
        weights = np.where(first[1][0] == 0, 1.0, first[2][0])
        # Sorted by size, a pair is nearly 1 or falls, which keeps the bounds tight.
        above, below = (self._columns(x, by_size=True) for x in (self._above, self._below))
        pairs = max(above[0].shape[1], below[0].shape[1], 1)
        if ((above[0] != 0).sum(axis=1) > (below[0] != 0).sum(axis=1))[np.isinf(high)].any():
            raise NoForm(_NO_BOUND)

        slopes, shifts, moving = [], [], 0
        for powers, gammas in zip(first, (above, below), strict=False):
            padding = np.zeros((self._size, pairs - gammas[0].shape[1]))
            slopes += [powers[0], gammas[0], padding]
            shifts += [powers[1], gammas[1], as_expr(padding + 1)]
            unknown = np.hstack([powers[2], gammas[2]]).any(axis=0)
            moving = max(moving, np.flatnonzero(unknown).max(initial=-1) + 1)
        table = as_expr(
            np.column_stack([low, high, *slopes, weights, np.ones((self._size, pairs))])
        )
        if self._unknown_high is not None:
            ends = ops.minimum(self._unknown_high, high)[:, None]
            table = ops.concatenate(table[:, :1], ends, table[:, 2:], axis=1)
        joined = ops.concatenate(*[x for x in shifts if x.size], axis=1)
        return Series(self._slope, self._curve, joined, table, int(moving))

    def _columns(self, lists: list[_Factors], by_size: bool) -> tuple[np.ndarray, Expr, np.ndarray]:
        """A row for each element, filled up with 0 n + 1: slopes, shifts and which are unknown."""
        if not lists:
            empty = np.zeros((self._size, 0))
            return empty, as_expr(empty), empty
        which, slopes = (np.concatenate([x[i] for x in lists]) for i in (0, 1))
        sizes = np.concatenate([_value_or_inf(x.shift) for x in lists])
        order = np.lexsort((-sizes, -slopes, which) if by_size else (which,))
        rank = np.arange(which.size) - np.searchsorted(which[order], which[order])
        index = np.full((self._size, rank.max() + 1), which.size)
        index[which[order], rank] = order
        shifts = ops.concatenate(*[x.shift for x in lists], as_expr(np.ones(1)), axis=0)
        unknown = np.append(np.isinf(sizes), False)
        return np.append(slopes, 0.0)[index], ops.take(shifts, as_expr(index)), unknown[index]
