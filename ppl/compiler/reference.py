"""The `autograd` backend: NumPy behind the native calling convention, to check the compiler by."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import autograd
import numpy as np

from ppl.compiler.function import Function, doubles_at, from_python, total_size, unpack
from ppl.graph import AUTOGRAD_LOCK, FLOAT, Expr, evaluate

Values = dict[Expr, Any]


def interpreted(
    inputs: Sequence[Expr],
    given: Sequence[Expr],
    outputs: Sequence[Expr],
    compute: Callable[[Values], Sequence[Any]] | None = None,
) -> Function:
    """A function whose results are `compute(values)`, by default the values of `outputs`."""

    def fill(x: int, known: int, out: int) -> None:
        values: Values = {}
        for address, nodes in (known, given), (x, inputs):
            values.update(
                zip(nodes, unpack(doubles_at(address, total_size(nodes)), nodes), strict=True)
            )
        results = compute(values) if compute else evaluate(outputs, values)
        doubles_at(out, total_size(outputs))[:] = np.concatenate([np.ravel(r) for r in results])

    return from_python(fill, (inputs, given, outputs))


def differentiated(
    inputs: Sequence[Expr], given: Sequence[Expr], outputs: Sequence[Expr]
) -> Function:
    """`[logp, *gradients]`, by `autograd` on numbers, for the one output `logp`."""
    (logp,) = outputs
    continuous = [x for x in inputs if x.dtype == FLOAT]

    def compute(values: Values) -> list[Any]:
        def density(point: Any) -> Any:
            return evaluate([logp], values | dict(zip(continuous, point, strict=True)))[0]

        with AUTOGRAD_LOCK, np.errstate(all="ignore"), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Output seems independent of input")
            value, slopes = autograd.value_and_grad(density)(tuple(values[x] for x in continuous))
        found = dict(zip(continuous, slopes, strict=True))
        return [value, *[found.get(x, np.zeros(x.shape)) for x in inputs]]

    return interpreted(inputs, given, [logp, *inputs], compute)
