"""Long scans for batches of draws, as machine code: NumPy would take a call for each step."""

from __future__ import annotations

import weakref

import numpy as np

from ppl.compiler.function import Function
from ppl.compiler.machine_code import compiled
from ppl.graph import Placeholder, evaluate_batch, ops
from ppl.graph.loop import Body, step_through

# It depends on the length alone, so that the size of a batch changes no digit of its results.
_FEWEST_STEPS = 128
_functions: weakref.WeakKeyDictionary[Body, dict[int, Function]] = weakref.WeakKeyDictionary()


def scan_batch(*inputs: np.ndarray, body: Body, backwards: bool) -> np.ndarray:
    draws, steps = inputs[1].shape[:2]
    if steps < _FEWEST_STEPS:
        return step_through(evaluate_batch, 1, inputs, body, backwards)
    by_length = _functions.setdefault(body, {})
    if steps not in by_length:
        leaves = [Placeholder("input", x.shape[1:], x.dtype) for x in inputs]
        by_length[steps] = compiled(leaves, [], [ops.scan(*leaves, body=body, backwards=backwards)])
    function = by_length[steps]
    work = function.new_workspace()
    rows = np.concatenate([x.reshape(draws, -1) for x in inputs], axis=1, dtype=float)
    return np.array([function(row, work=work) for row in rows]).reshape(draws, steps, -1)


ops.scan.batch = scan_batch
