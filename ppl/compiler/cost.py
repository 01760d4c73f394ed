"""The cost of a compiled graph, counted and not timed, so that a seed fixes what it decides."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from ppl.graph import Expr, toposort

# The unit is one element of a fused, vectorised operation.
_IN_BLAS = 4  # multiplications of a dense product or factorisation in that time
_ONE_BY_ONE = 4  # units for an element outside vectors
_WINDOW = 500  # units for summing out one count
_DENSE = {"matmul", "cholesky", "solve", "solve_triangular", "log_abs_det", "det_sign"}
# How many products of its matrix each of these costs.
_PRODUCTS = {"qr": 4, "eigh": 10, "svd": 20, "expm": 10, "expm_slope": 30}


def cost_of(outputs: Sequence[Expr]) -> int:
    """Roughly how many operations it takes to compute `outputs`."""
    return cost_of_nodes(toposort(outputs))


def cost_of_nodes(nodes: Iterable[Expr]) -> int:
    """The same for these nodes alone, given their inputs."""
    return sum(_own_cost(node) for node in nodes if node.inputs)


def solves_odes(nodes: Iterable[Expr]) -> bool:
    """Whether any of these nodes solves a differential equation."""
    return any(node.op.solves_ode for node in nodes)


def _own_cost(node: Expr) -> int:
    if (declared := node.op.own_cost(node)) is not None:
        return declared
    name, first, attrs = node.op.name, node.inputs[0], node.attrs
    elements = int(max(x.size for x in (node, *node.inputs)))
    if name in _DENSE and first.shape:
        larger = node if name in ("matmul", "solve_triangular") else first
        return elements + int(larger.size) * int(first.shape[-1]) // _IN_BLAS
    if name in _PRODUCTS:
        return _PRODUCTS[name] * (elements + elements * int(first.shape[-1]) // _IN_BLAS)
    if name == "correlate":
        return elements + int(node.size) * int(node.inputs[1].shape[-1]) // _IN_BLAS
    if name == "scan":
        return _ONE_BY_ONE * (elements + int(node.shape[0]) * cost_of([attrs["body"].result]))
    if name == "sum_series":
        return _WINDOW * int(node.shape[0])
    if name.startswith("sparse_"):
        products = 0 if name == "sparse_solve" else attrs["pattern"].multiplications
        return _ONE_BY_ONE * (elements + products)
    return int(node.size) if name in ("take", "slice") else elements
