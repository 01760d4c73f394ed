"""Evaluating graphs for many draws, a few at a time so that memory holds little but results."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ppl.graph import Expr, constant_value, evaluate_batch, toposort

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


class Stages:
    """Lists of expressions to evaluate in turn, with new leaves in between, each node only once."""

    def __init__(self, stages: Sequence[Sequence[Expr]]) -> None:
        self._stages = stages
        self._imports: list[list[Expr]] = []
        self._exports: list[list[Expr]] = [[] for _ in stages]
        computed_in: dict[Expr, int] = {}
        for number, outputs in enumerate(stages):
            nodes = [x for x in toposort(outputs, stop=computed_in) if constant_value(x) is None]
            self._imports.append([x for x in nodes if x in computed_in or not x.inputs])
            for node in nodes:
                if node in computed_in:
                    self._exports[computed_in[node]].append(node)
                elif node.inputs:
                    computed_in[node] = number

    def evaluate(self, number: int, values: dict[Expr, np.ndarray], draws: int) -> list[np.ndarray]:
        """One stage's expressions. What later stages need of it is added to `values`."""
        outputs, exports = self._stages[number], self._exports[number]
        given = {node: values[node] for node in self._imports[number]}
        results = evaluate_batch([*outputs, *exports], given, draws)
        values.update(zip(exports, results[len(outputs) :], strict=True))
        return results[: len(outputs)]
