"""Evaluating graphs for many draws, a few at a time so that memory holds little but results."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ppl.graph import Expr, constant_value, evaluate_batch, leaves, ops, stabilise, toposort

# Elements, over all draws of a chunk: in the largest node (it should stay in cache), and in all.
_LARGEST_NODE, _ALL_NODES = 2**17, 2**25


def chunks(draws: int, expressions: Iterable[Expr]) -> Iterator[slice]:
    """Slices that cover `draws`, each short enough to evaluate `expressions` at once."""
    sizes = [1, *(node.size for node in toposort(expressions) if constant_value(node) is None)]
    step = max(1, min(_LARGEST_NODE // max(sizes), _ALL_NODES // sum(sizes)))
    return (slice(start, min(start + step, draws)) for start in range(0, draws, step))


def evaluate_draws(
    outputs: Mapping[str, Expr], values: Mapping[Any, np.ndarray], batch: tuple[int, ...]
) -> dict[str, np.ndarray]:
    """New arrays of shape `batch + shape`, from values that begin with the axes `batch`."""
    draws = math.prod(batch)
    flat = {leaf: array.reshape(draws, *leaf.shape) for leaf, array in values.items()}
    results = {name: np.empty((draws, *x.shape), x.dtype) for name, x in outputs.items()}
    for part in chunks(draws, outputs.values()):
        given = {leaf: array[part] for leaf, array in flat.items()}
        computed = evaluate_batch(outputs.values(), given, part.stop - part.start)
        for result, piece in zip(results.values(), computed, strict=True):
            result[part] = piece
    return {name: array.reshape(batch + array.shape[1:]) for name, array in results.items()}


def evaluate_one(
    output: Expr, values: Mapping[Any, np.ndarray], batch: tuple[int, ...]
) -> np.ndarray:
    """`evaluate_draws` of one expression, from those of `values` that it reads."""
    needed = {leaf: values[leaf] for leaf in leaves([output]) if leaf in values}
    return evaluate_draws({"": output}, needed, batch)[""]


class Stages:
    """Lists of expressions to evaluate in turn, with new leaves in between, each node only once.

    `graphs` are all of them, in their stable forms.
    """

    def __init__(self, groups: Sequence[Collection[Expr]]) -> None:
        self.graphs = stabilise([x for group in groups for x in group])
        stable = iter(self.graphs)
        self._stages = stages = [[next(stable) for _ in group] for group in groups]
        self._imports: list[list[Expr]] = []
        self._exports: list[list[Expr]] = [[] for _ in stages]
        self._gathers: list[list[Expr]] = []  # by a random index
        computed_in: dict[Expr, int] = {}
        for number, outputs in enumerate(stages):
            nodes = [x for x in toposort(outputs, stop=computed_in) if constant_value(x) is None]
            self._imports.append([x for x in nodes if x in computed_in or not x.inputs])
            gathers = [x for x in nodes if x.op is ops.take and x not in computed_in]
            self._gathers.append([x for x in gathers if constant_value(x.inputs[1]) is None])
            for node in nodes:
                if node in computed_in:
                    self._exports[computed_in[node]].append(node)
                elif node.inputs:
                    computed_in[node] = number

    def evaluate(self, number: int, values: dict[Expr, np.ndarray], draws: int) -> list[np.ndarray]:
        """One stage's expressions. What later stages need of it is added to `values`."""
        outputs, exports = self._stages[number], self._exports[number]
        given = {node: values[node] for node in self._imports[number]}
        gathers = self._gathers[number]
        wanted = [*outputs, *exports, *[x.inputs[1] for x in gathers]]
        computed = dict(zip(wanted, evaluate_batch(wanted, given, draws), strict=True))
        for gather in gathers:
            _check_range(gather, computed, outputs, given, draws)
        values.update({node: computed[node] for node in exports})
        return [computed[node] for node in outputs]


def _check_range(
    gather: Expr,
    computed: Mapping[Expr, np.ndarray],
    outputs: Sequence[Expr],
    given: Mapping[Expr, np.ndarray],
    draws: int,
) -> None:
    """Refuse a drawn index that is out of range, unless a `switch` keeps it from the outputs."""
    array, index = gather.inputs
    drawn, n = computed[index], array.shape[0]
    outside = (drawn < -n) | (drawn >= n)
    if not outside.any():
        return
    (taken,) = evaluate_batch([gather], given, draws)
    other = np.where(np.isnan(taken), 0.5, taken == 0)
    changed = np.where(outside.reshape(outside.shape + (1,) * (array.ndim - 1)), other, taken)
    results = evaluate_batch(outputs, {**given, gather: changed}, draws)
    for node, result in zip(outputs, results, strict=True):
        if not np.array_equal(result, computed[node], equal_nan=True):
            raise ValueError(
                f"The index {index!r} was drawn as {drawn[outside][0]}, which is out of range for "
                f"{array!r}, of length {n}. Indices count from 0. Give it a distribution within "
                "that range, such as pm.Categorical or pm.Truncated."
            )
