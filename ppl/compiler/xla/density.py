"""A density in JAX, behind the calling convention of native code."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ppl.compiler.function import Function, doubles_at, from_python, total_size
from ppl.compiler.lockstep import evaluate_point
from ppl.compiler.xla.arrays import held_as, shape
from ppl.compiler.xla.devices import place
from ppl.compiler.xla.tracing import CHAINS, nodes_within, require_rules, traced
from ppl.graph import FLOAT, Expr, compact, constant_value

_LARGEST_INLINED = 512  # elements of a constant that becomes part of the program
_CALL_COST = 200_000  # of going through Python and JAX, in the units of `cost.py`


class Points:
    """`outputs` at many points in one call. XLA compiles once for each number of points."""

    def __init__(self, leaves: Sequence[Expr], outputs: Sequence[Expr]) -> None:
        known = {x: constant_value(x) for x in nodes_within(outputs)}
        arrays = {x: compact(value) for x, value in known.items() if value is not None}
        tables = {x: array for x, array in arrays.items() if array.size > _LARGEST_INLINED}
        edges = np.cumsum([0, *[int(x.size) for x in leaves]]).tolist()

        def at_point(point: Any, data: Sequence[Any]) -> Any:
            values = dict(zip(tables, data, strict=True))
            for leaf, start, stop in zip(leaves, edges, edges[1:], strict=False):
                values[leaf] = held_as(leaf.dtype, point[start:stop].reshape(shape(leaf)))
            with jax.numpy_rank_promotion("allow"), jax.numpy_dtype_promotion("standard"):
                return jnp.concatenate([x.astype(FLOAT).ravel() for x in traced(outputs, values)])

        with jax.enable_x64(True):  # in this thread alone: the user's own JAX code is left as it is
            batch = jax.vmap(at_point, (0, None), axis_name=CHAINS)
            self.placed = place(list(tables.values()), batch)

    def __call__(self, points: np.ndarray) -> np.ndarray:
        # A density is often -inf or NaN, at which a user's debugging flags would stop the run.
        with jax.enable_x64(True), jax.debug_nans(False), jax.debug_infs(False):
            return self.placed(points)


def compiled(inputs: Sequence[Expr], given: Sequence[Expr], outputs: Sequence[Expr]) -> Function:
    require_rules(outputs)
    used = set(nodes_within(outputs)) - set(inputs)  # only these are sent to the device
    is_read = np.repeat(np.array([x in used for x in given], bool), [int(x.size) for x in given])
    points = Points([*inputs, *(x for x in given if x in used)], outputs)
    input_size, output_size = total_size(inputs), total_size(outputs)

    def fill(x: int, known: int, out: int) -> None:
        point = np.concatenate(
            [doubles_at(x, input_size), doubles_at(known, is_read.size)[is_read]]
        )
        doubles_at(out, output_size)[:] = evaluate_point(points, point)

    function = from_python(fill, (inputs, given, outputs))
    function.cost += _CALL_COST
    return function
