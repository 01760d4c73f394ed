"""The sum over all paths of a chain of discrete states, and the draw of one path."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ppl.graph.expr import FLOAT
from ppl.graph.op import Op
from ppl.graph.ops.chain_state import STEP
from ppl.graph.ops.elementwise import mul_zero_wins
from ppl.graph.ops.structure import slice_, slice_axis
from ppl.native import Library

CHAIN = Library("ppl.graph.ops.chain_kernels")


class Steps:
    """The steps of a chain over `size` weights: an array for each field of `STEP`.

    The field "targets" is given as an offset into `targets`, or as -1.
    """

    def __init__(self, fields: Mapping[str, np.ndarray], targets: np.ndarray, size: int) -> None:
        self.count, offsets = len(fields["count"]), fields["targets"]
        fields = {**fields, "targets": np.where(offsets < 0, 0, offsets + self.count * len(STEP))}
        states = 1 + int(fields["after"].sum())
        records = np.stack([fields[name] for name in STEP], axis=1).ravel()
        self.table = np.concatenate([[self.count, size, states], records, targets]).astype(np.int64)
        widest = int((fields["before"] * fields["count"]).max())
        self.work_size = 1 + size + self.count + states + 2 * widest


def _call(kernel: str, arrays: Sequence[Any], steps: Steps, size: int) -> np.ndarray:
    arrays = [np.ascontiguousarray(x, FLOAT) for x in arrays]
    CHAIN.function(kernel)(*arrays, steps.table, np.empty(steps.work_size), out := np.empty(size))
    return out


# Both take the logs of the weights, which are at most 0, and then the weights themselves.
# The log of the total, followed by its gradient. That has no derivative: no step needs one.
chain_log_total = Op(
    "chain_log_total",
    lambda logs, weights, steps: ((1 + logs.size,), FLOAT),
    lambda logs, weights, steps: _call("log_total", [logs, weights], steps, 1 + len(logs)),
    [lambda g, z, *_, steps: mul_zero_wins(slice_(g, index=(0,)), slice_axis(z, 0, 1, None))],
)
# The value at each step, counted from 0, given a uniform number for each step and one more.
chain_draw = Op(
    "chain_draw",
    lambda logs, weights, noise, steps: ((steps.count,), FLOAT),
    lambda *arrays, steps: _call("draw", arrays, steps, steps.count),
    has_derivative=False,
)
