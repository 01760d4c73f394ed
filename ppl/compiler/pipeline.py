"""The compiler's passes, in order."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ppl import graph
from ppl.compiler.function import Function
from ppl.compiler.hoist import hoist_elementwise
from ppl.compiler.machine_code import compiled
from ppl.compiler.reference import differentiated, interpreted
from ppl.compiler.rows import reduce_rows
from ppl.graph import Expr, as_expr, freeze, ops, stabilise, toposort

BACKENDS = "native", "autograd"


def _check_backend(backend: str) -> None:
    if backend not in BACKENDS:
        raise ValueError(f"backend must be 'native' or 'autograd', not {backend!r}.")


def compile_function(
    inputs: Sequence[Expr],
    outputs: Sequence[Expr],
    given: Sequence[Expr] = (),
    backend: str = "native",
) -> Function:
    """`outputs` as a function of the placeholders `inputs` and `given`.

    A placeholder that is in both is read from `inputs`. Shared arrays keep their present values.
    """
    _check_backend(backend)
    outputs = stabilise(freeze(map(as_expr, outputs)))
    if backend == "autograd":
        return interpreted(inputs, given, outputs)
    return compiled(inputs, given, hoist_elementwise(outputs))


def compile_density(
    logp: Expr,
    inputs: Sequence[Expr],
    given: Sequence[Expr] = (),
    gradient: bool = True,
    backend: str = "native",
) -> Function:
    """The scalar `logp`, never NaN, followed by its gradient with respect to `inputs`."""
    _check_backend(backend)
    (logp,) = stabilise(freeze([as_expr(logp).astype(float)]))
    in_range = _indices_in_range(logp)
    if backend == "autograd":
        logp = _masked(logp, in_range)
        return (
            differentiated(logp, inputs, given) if gradient else interpreted(inputs, given, [logp])
        )
    (logp,) = hoist_elementwise([reduce_rows(logp)])
    while logp.op is ops.guard:  # the gradient is of no use where the density is zero
        in_range, logp = in_range & logp.inputs[0], logp.inputs[1]
    gradients = graph.gradient(logp, inputs) if gradient else []
    return compiled(inputs, given, [_masked(logp, in_range), *gradients])


def _masked(logp: Expr, ok: Expr) -> Expr:
    return ops.guard(ok & (logp > -np.inf), logp)


def _indices_in_range(logp: Expr) -> Expr:
    """Whether all indices that are known only at run time point into their arrays."""
    ok = as_expr(True)
    for node in toposort([logp]):
        if node.op is ops.take and graph.constant_value(index := node.inputs[1]) is None:
            n = node.inputs[0].shape[0]
            ok &= ops.total((index < -n) | (index >= n)) == 0
    return ok
