"""Sums of squared residuals that are linear in a few coefficients, through a QR factor.

A coefficient is any expression that is the same for all rows (`b`, `exp(c)`) or for all rows
of a group (`a[g]`). What multiplies the square, such as `1 / sigma[g]`, may differ by group too.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce

import numpy as np

from ppl.compiler.rows.expand import (
    PRODUCTS,
    SIGNS,
    Descent,
    Graph,
    accumulate,
    data_matrix,
    linear_factor,
)
from ppl.compiler.rows.factorise import centred_factor, eliminate
from ppl.compiler.rows.groups import find_groups, may_repeat
from ppl.compiler.rows.terms import (
    Factor,
    Factors,
    Role,
    Summand,
    Weight,
    data_node,
    data_of,
    multiply_out,
    scalar,
    split_product,
    unbroadcast,
)
from ppl.compiler.rows.view import Keys, RowView
from ppl.graph import Expr, constant_value, ops
from ppl.graph.ops.structure import python_index

# The share of the rows that may be left for the form to pay.
_WORTHWHILE = 0.6
# Factorising costs as much as one gradient for each column, which `find_MAP` would not earn back.
_MOST_COLUMNS = 2000
_MOST_SLOPES = 32
_AFFINE = (*SIGNS, ops.matmul, ops.sum_)


def _affine_parts(residual: Expr, graph: Graph) -> dict[Factors, Weight]:
    """`residual` as a sum of data columns times products of other nodes."""
    parts: dict[Factors, Weight] = {}
    descent = Descent(graph)

    def send(node: Expr, factors: Factors, column: Weight) -> None:
        node = unbroadcast(node)
        if (data := data_of(node)) is not None:
            accumulate(parts, factors, column.times(data))
        elif node.size > 1 and node in graph.position:
            descent.add(node, factors, column)
        else:
            accumulate(parts, (*factors, Factor(Role.TIMES, node)), column)

    send(residual, (), Weight())
    for node, factors, column, go_on in descent:
        if go_on and node.op in SIGNS:
            for operand, sign in zip(node.inputs, SIGNS[node.op], strict=True):
                send(operand, factors, column.times(sign))
            continue
        if go_on and (slopes := _slopes(node)):
            for data, slope in slopes:
                accumulate(parts, (*factors, Factor(Role.TIMES, slope)), column.times(data))
            continue
        new: Factors = (Factor(Role.TIMES, node),)
        if go_on and node.op in PRODUCTS and (product := _plain_product(node, column)):
            new, column = product
            if found := linear_factor(factors + new, _AFFINE):
                send(*found, column)
                continue
        accumulate(parts, factors + new, column)
    return parts


def _plain_product(node: Expr, weight: Weight) -> tuple[Factors, Weight] | None:
    """`split_product`, unless a zero in it must win, which a mixture of rows would forget."""
    factors, weight = split_product([node], weight)
    if weight.live is not None or any(factor.role is Role.SCALE for factor in factors):
        return None
    return factors, weight


def _slopes(node: Expr) -> list[tuple[np.ndarray, Expr]] | None:
    """The columns and coefficients of `(X * b[g]).sum(axis=1)`."""
    if node.op is not ops.sum_ or node.ndim != 1 or node.attrs["axes"] != (1,):
        return None
    (product,) = node.inputs
    if product.op is not ops.multiply or product.shape[1] > _MOST_SLOPES:
        return None
    for first, slopes in (product.inputs, product.inputs[::-1]):
        data = constant_value(first)
        if data is None or data.shape != product.shape or slopes.shape[-1:] != data.shape[1:]:
            continue
        lead = (ops.ALL,) * (slopes.ndim - 1)
        return [(column, ops.slice_(slopes, index=(*lead, j))) for j, column in enumerate(data.T)]
    return None


def _elements(node: Expr) -> tuple[Expr, list[int]]:
    """The vector that a scalar or a vector is a slice of, and its positions there."""
    if node.op is ops.slice_ and node.inputs[0].ndim == 1:
        positions = np.arange(node.inputs[0].size)[python_index(node.attrs["index"])]
        return node.inputs[0], np.ravel(positions).tolist()
    return (node if node.size > 1 else scalar(node)), list(range(node.size))


class Design:
    """A residual as columns: those of coefficients by group, of common ones, and the outcome."""

    def __init__(self, parts: dict[Factors, Weight], view: RowView) -> None:
        self.grouped: list[Factors] = []
        self.columns: list[np.ndarray] = []
        common: dict[Expr, dict[int, np.ndarray]] = {}
        outcome = view.table(parts.pop((), Weight(0.0)).value)[:, 0]
        for factors, weight in parts.items():
            column = view.table(weight.value)[:, 0]
            rows = [f for f in factors if f.node.size > 1]
            others = [Factor(role, scalar(x)) for role, x in factors if x.size == 1]
            single = len(rows) == 1 and rows[0].role is Role.TIMES and view.axis is not None
            if not rows:
                vector, lines = multiply_out(None, others), [column]
            elif single and (product := data_matrix(rows[0].node)):
                unit = weight.is_uniform and abs(weight.value) == 1
                vector = multiply_out(product[1], others)
                lines = list(product[0].T if unit and column[0] > 0 else product[0].T * column)
            else:
                self.grouped.append(factors)
                self.columns.append(column)
                continue
            whole, positions = _elements(vector)
            known = common.setdefault(whole, {})
            for position, line in zip(positions, lines, strict=True):
                known[position] = known[position] + line if position in known else line
        self.common = {whole: sorted(known) for whole, known in common.items()}
        self.columns += [common[whole][i] for whole, used in self.common.items() for i in used]
        self.columns.append(outcome)

    def residual(self, rows: np.ndarray, select: Callable[[Factors], Factors], all_: bool) -> Expr:
        """The residual for new `rows` of the design. `all_` keeps columns of zeros too."""
        needed = np.asarray(rows.any(axis=0)) | all_
        parts = [
            ops.multiply(data_node(rows[:, j]), multiply_out(None, select(factors)))
            for j, factors in enumerate(self.grouped)
            if needed[j]
        ]
        start = len(self.grouped)
        for whole, positions in self.common.items():
            block = slice(start, start + len(positions))
            if needed[block].any():
                parts.append(_product(rows[:, block], whole, positions))
            start = block.stop
        return reduce(ops.add, [*parts, data_node(rows[:, -1])])


def _product(matrix: np.ndarray, whole: Expr, positions: list[int]) -> Expr:
    if not whole.shape:
        return ops.multiply(data_node(matrix[:, 0]), whole)
    if len(positions) == 1:
        return ops.multiply(data_node(matrix[:, 0]), ops.slice_(whole, index=(positions[0],)))
    if positions[-1] - positions[0] >= len(positions):
        whole = ops.take(whole, np.array(positions))
    elif len(positions) < whole.size:
        whole = ops.slice_axis(whole, 0, positions[0], positions[-1] + 1)
    return ops.matmul(data_node(matrix), whole)


def through_qr(term: Summand, view: RowView, graph: Graph) -> list[Summand] | None:
    """`term` on few rows, if it is a weighted sum of squares of a linear residual."""
    squares = [
        f
        for f in term.factors
        if f.role is Role.TIMES and f.node.op is ops.square and f.node.size > 1
    ]
    for square in squares:
        outside = tuple([f for f in term.factors if f is not square])
        found = _plain_product(square.node.inputs[0], Weight())
        if found is None:
            continue
        inside, spread = found
        linear = [f for f in inside if f.role is Role.TIMES and f.node.size > 1]
        main = next((f for f in linear if f.node.op in _AFFINE), None)
        parts: dict[Factors, Weight] = (
            {(): Weight()} if main is None else _affine_parts(main.node, graph)
        )
        inside = tuple([f for f in inside if f is not main])
        weight = term.weight.times(np.square(spread.value))
        if made := _reduce(Design(parts, view), weight, inside, outside, view):
            return made
    return None


def _reduce(
    design: Design, weight: Weight, inside: Factors, outside: Factors, view: RowView
) -> list[Summand] | None:
    """The terms for `sum(weight * outside * square(inside * residual))`."""
    scale_keys = view.keys(inside + outside)
    keys = view.keys([*inside, *outside, *[f for factors in design.grouped for f in factors]])
    if keys is None or scale_keys is None or len(design.columns) > _MOST_COLUMNS:
        return None
    weights = view.table(weight.value)[:, 0]
    sign = -1.0 if weights.min() < 0 else 1.0
    weights, rows = sign * weights, np.flatnonzero(weights)
    if not len(rows) or not np.all(weights >= 0) or not may_repeat(keys.values(), rows):
        return None
    if not keys and len(design.columns) > _WORTHWHILE * view.count:
        return None
    if len(rows) < view.count and _hides_nan(design, weight, weights, view):
        return None
    blocks = _factorise(design, weights, rows, keys, scale_keys)
    if blocks is None or sum(len(matrix) for matrix, _ in blocks) > _WORTHWHILE * view.count:
        return None
    if not all(np.isfinite(matrix).all() for matrix, _ in blocks):
        return None
    terms = []
    for number, (matrix, like) in enumerate(blocks):
        select = view.on_rows(like)
        residual = multiply_out(design.residual(matrix, select, number == 0), select(inside))
        square = Factor(Role.TIMES, ops.square(residual))
        terms.append(Summand((*select(outside), square), Weight(sign)))
    return terms


def _hides_nan(design: Design, weight: Weight, weights: np.ndarray, view: RowView) -> bool:
    """Whether a row with weight zero has data that are not finite, and so gives NaN."""
    zero = weights == 0 if weight.live is None else (weights == 0) & view.table(weight.live)[:, 0]
    return not all(np.isfinite(column[zero]).all() for column in design.columns)


def _factorise(
    design: Design, weights: np.ndarray, rows: np.ndarray, keys: Keys, scale_keys: Keys
) -> list[tuple[np.ndarray, np.ndarray]] | None:
    """Blocks of new rows, each row with an old one whose keys it has."""
    if not keys:
        whole = len(rows) == len(weights)
        columns = design.columns if whole else [column[rows] for column in design.columns]
        return [_one_block(columns, weights[rows], rows, with_mean=True)]
    groups = find_groups(keys.values(), rows)
    if len(groups) > _WORTHWHILE * len(weights):
        return None
    rows, grouped = groups.rows, len(design.grouped)
    left = np.array([column[rows] for column in design.columns], float)
    matrix, owners = eliminate(left, weights[rows], groups, range(grouped))
    blocks = [(matrix, groups.first[owners])]
    # What is left has no coefficient by group, so only the multiplier keeps rows apart.
    if not left.any():
        return blocks
    if not scale_keys:
        return [*blocks, _one_block(list(left), weights[rows], rows, with_mean=False)]
    where = np.empty(len(weights), int)
    where[rows] = np.arange(len(rows))
    groups = find_groups(scale_keys.values(), rows)
    left = left[:, where[groups.rows]]
    pivots = range(grouped, len(left))
    matrix, owners = eliminate(left, weights[groups.rows], groups, pivots, centre=False)
    return [*blocks, (matrix, groups.first[owners])]


def _one_block(
    columns: list[np.ndarray], weights: np.ndarray, rows: np.ndarray, with_mean: bool
) -> tuple[np.ndarray, np.ndarray]:
    means, matrix = centred_factor(columns, weights)
    if with_mean:
        matrix = np.vstack([np.sqrt(weights.sum()) * means, matrix])
    return matrix, np.full(len(matrix), rows[0])
