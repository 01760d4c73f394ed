"""The Jacobian of an affine expression of a latent vector: sparse, with symbolic coefficients.

It is held as constant sparse matrices times short vectors of expressions. So the work that
involves only data, such as `X.T @ X`, is done here once, and not for each hyperparameter value.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from ppl.graph import Expr, Op, Shape, as_expr, constant_value, dependents, ops, toposort
from ppl.structure.repair import NoStructure
from ppl.structure.selections import only_selects, selected_positions

MOST_ENTRIES = 2**24  # in any one sparse matrix

_ACCUMULATIONS = ops.sum_, ops.unslice, ops.scatter_add, ops.concatenate


def afford(entries: float) -> None:
    if entries > MOST_ENTRIES:
        raise NoStructure(f"their precision matrix would take over {MOST_ENTRIES:,} products")


@dataclass(frozen=True, eq=False)
class Basis:
    """The vector `coefficients[which] * z[columns]`, for the latent vector `z`."""

    columns: np.ndarray
    which: np.ndarray
    coefficients: Expr


class Jacobian:
    """A flat expression that is `sum(matrix @ basis)` over `parts`, plus what is free of `z`."""

    def __init__(self, parts: Iterable[tuple[Basis, Any]]) -> None:
        self.parts: dict[Basis, Any] = {}
        for basis, matrix in parts:
            self.parts[basis] = self.parts[basis] + matrix if basis in self.parts else matrix

    def __add__(self, other: Jacobian) -> Jacobian:
        return Jacobian([*self.parts.items(), *other.parts.items()])

    def combined(self, weights: Any) -> Jacobian:
        """`weights @ self`, for a constant sparse matrix."""
        weights = sparse.csr_array(weights)
        for basis, matrix in self.parts.items():
            most = weights.shape[0] * basis.columns.size
            afford(min(most, np.diff(matrix.indptr)[weights.indices].sum()))
        return Jacobian((basis, weights @ matrix) for basis, matrix in self.parts.items())

    def taken(self, rows: np.ndarray) -> Jacobian:
        length = next(iter(self.parts.values())).shape[0]
        return self.combined(_ones(np.arange(rows.size), rows.ravel(), (rows.size, length)))

    def summed(self, targets: np.ndarray, length: int) -> Jacobian:
        """Each row added to its target."""
        return self.combined(
            _ones(targets.ravel(), np.arange(targets.size), (length, targets.size))
        )

    def scaled(self, factor: Expr, index: np.ndarray, power: int = 1) -> Jacobian:
        """Each row times the element of `factor ** power` at its flat `index`."""
        result = self
        for source, places in _factors(factor, index.ravel(), power):
            if (value := constant_value(source)) is not None:
                result = result.combined(sparse.diags_array(value.flat[places].astype(float)))
            else:
                result = Jacobian(_times(*part, source, places) for part in result.parts.items())
        return result

    def whole(self) -> tuple[Basis, Any]:
        """All the parts as one."""
        columns = np.concatenate([basis.columns for basis in self.parts])
        coefficients = ops.concatenate(*[basis.coefficients for basis in self.parts], axis=0)
        starts = np.cumsum([0, *(basis.coefficients.size for basis in self.parts)])
        which = np.concatenate([x.which + at for x, at in zip(self.parts, starts, strict=False)])
        return Basis(columns, which, coefficients), sparse.hstack(list(self.parts.values()), "csr")


def _ones(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> Any:
    return sparse.csr_array((np.ones(rows.size), (rows, columns)), shape)


def gathered(source: Expr, index: np.ndarray) -> Expr:
    """`source.flat[index]`, with no gather where a broadcast or nothing will do."""
    flat = ops.reshape(source, shape=(source.size,))
    if source.size == 1:
        return ops.broadcast_to(flat, shape=index.shape)
    return flat if np.array_equal(index, np.arange(source.size)) else ops.take(flat, index)


def distinct_products(a: Expr, i: np.ndarray, b: Expr, j: np.ndarray) -> tuple[np.ndarray, Expr]:
    """`a.flat[i] * b.flat[j]`, as indices into the products that differ."""
    pairs, which = np.unique(i.astype(np.int64) * b.size + j, return_inverse=True)
    return which, gathered(a, pairs // b.size) * gathered(b, pairs % b.size)


def _times(basis: Basis, matrix: Any, source: Expr, places: np.ndarray) -> tuple[Basis, Any]:
    pairs = matrix.indices.astype(np.int64) * source.size + places.repeat(np.diff(matrix.indptr))
    distinct, renumbered = np.unique(pairs, return_inverse=True)
    old, element = np.divmod(distinct, source.size)
    which, coefficients = distinct_products(basis.coefficients, basis.which[old], source, element)
    wider = sparse.csr_array((matrix.data, renumbered, matrix.indptr), (len(places), len(old)))
    return Basis(basis.columns[old], which, coefficients), wider


def _is_ratio(op: Op) -> bool:
    return op.is_elementwise and (op.is_product or op is ops.divide)


def _factors(product: Expr, index: np.ndarray, power: int) -> Iterator[tuple[Expr, np.ndarray]]:
    """Arrays, as small as can be found, and indices into them, whose elements make the product."""
    pending = [(product, index, power)]
    while pending:
        node, index, power = pending.pop()
        if node.size > 1 and _is_ratio(node.op):
            powers = power, -power if node.op is ops.divide else power
            for x, own in zip(node.inputs, powers, strict=True):
                pending.append((x, flat_index(x.shape, node.shape).flat[index], own))
        elif node.size > 1 and only_selects(node):
            pending.append((node.inputs[0], selected_positions(node).flat[index], power))
        else:
            yield node.astype(float) if power == 1 else 1.0 / node, index


def flat_index(shape: Shape, onto: Shape) -> np.ndarray:
    """The flat index into an array of `shape` of each element of its broadcast."""
    return np.broadcast_to(np.arange(math.prod(shape)).reshape(shape), onto)


def product_indices(a: Expr, b: Expr) -> tuple[np.ndarray, ...]:
    """For each multiplication in `a @ b`, the flat index into `a`, into `b` and into the result."""
    inner = b.shape[0]
    shape = rows, _, columns = a.size // inner, inner, b.size // inner
    afford(math.prod(shape))
    operands = (rows, inner, 1), (inner, columns), (rows, 1, columns)
    return tuple(flat_index(operand, shape) for operand in operands)


class Jacobians:
    """The Jacobians of expressions that are affine in `latents`, which lie end to end in `z`."""

    def __init__(self, latents: Sequence[Expr]) -> None:
        self._latents, self._found, start = latents, dict[Expr, Jacobian](), 0
        for leaf in latents:
            basis = Basis(start + np.arange(leaf.size), np.zeros(leaf.size, int), as_expr([1.0]))
            self._found[leaf] = Jacobian([(basis, sparse.eye_array(leaf.size, format="csr"))])
            start += leaf.size

    def __getitem__(self, expression: Expr) -> Jacobian:
        moved = dependents([expression], self._latents)
        for node in toposort([expression], stop=self._found):
            if node in moved and node not in self._found:
                self._found[node] = self._derive(node)
        return self._found[expression]

    def broadcast(self, expression: Expr, shape: Shape) -> Jacobian:
        own = self[expression]
        return own if expression.shape == shape else own.taken(flat_index(expression.shape, shape))

    def _derive(self, node: Expr) -> Jacobian:
        moved = [i for i, x in enumerate(node.inputs) if x in self._found]
        return sum((self._through(node, i) for i in moved[1:]), self._through(node, moved[0]))

    def _through(self, node: Expr, position: int) -> Jacobian:
        """The share of one input in a node's Jacobian."""
        op, operand = node.op, node.inputs[position]
        own = self._found[operand]
        if only_selects(node):
            return own.taken(selected_positions(node))
        if op in _ACCUMULATIONS:
            # The cotangent of such an input is a selection, which tells where each element goes.
            numbers = as_expr(flat_index(node.shape, node.shape).astype(float))
            (back,) = op.backward([position], numbers, node, *node.inputs, **node.attrs)
            if (targets := constant_value(back)) is not None:
                return own.summed(targets.astype(np.int64), node.size)
        elif op is ops.cumsum:
            length = node.shape[-1]
            afford(node.size * length / 2)
            return own.combined(sparse.kron(sparse.eye_array(node.size // length), np.tri(length)))
        elif op is ops.matmul:
            return _matmul(own, position, *node.inputs)
        elif op in (ops.solve, ops.solve_triangular) and node.ndim == 2:
            inverse = op(node.inputs[0], np.eye(node.shape[0]), **node.attrs)
            return _matmul(own, 1, inverse, operand)
        elif (slope := _slope(node, position)) is not None:
            factor, power = as_expr(slope[0]), slope[1]
            if operand.shape != node.shape:
                own = own.taken(flat_index(operand.shape, node.shape))
            return own.scaled(factor, flat_index(factor.shape, node.shape), power)
        raise NoStructure(f"they pass through `{op.name}` in a way that has no fixed pattern")


def _slope(node: Expr, position: int) -> tuple[Any, int] | None:
    """An elementwise operation's derivative in one input, as a base and a power."""
    op, inputs = node.op, node.inputs
    if _is_ratio(op):
        return inputs[1 - position], -1 if op is ops.divide else 1
    if op is ops.where:
        return ops.where(inputs[0], float(position == 1), float(position == 2)), 1
    if op in (ops.add, ops.subtract, ops.negative, ops.to_float):
        return -1.0 if op is ops.negative or (op is ops.subtract and position) else 1.0, 1
    return None


def _matmul(own: Jacobian, position: int, a: Expr, b: Expr) -> Jacobian:
    other, inner = (b, a)[position], b.shape[0]
    if (value := constant_value(other)) is None:
        *operands, results = product_indices(a, b)
        products = own.taken(operands[position]).scaled(other, operands[1 - position])
        return products.summed(results, a.size * b.size // inner**2)
    matrix = sparse.csr_array(value.reshape(-1, inner) if position else value.reshape(inner, -1).T)
    identity = sparse.eye_array((a, b)[position].size // inner)
    afford(matrix.nnz * identity.shape[0])
    return own.combined(sparse.kron(*((matrix, identity) if position else (identity, matrix))))
