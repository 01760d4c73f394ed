"""A compiled function at many points, without Python between them."""

from __future__ import annotations

import numpy as np

from ppl.compiler.function import Function, aligned_zeros
from ppl.native import Library

KERNELS = Library("ppl.compiler.kernels.batches")
_CALL_COST = 400_000_000  # about a tenth of a second, after which Ctrl-C is heard


def evaluate_rows(
    function: Function, points: np.ndarray, picks: np.ndarray | None = None
) -> np.ndarray:
    """A row of outputs, or of those numbered `picks`, for each row of `points`."""
    points = np.ascontiguousarray(points, float)
    assert points.shape[1:] == (function.input_size,) and not function.given_size
    picks = np.arange(function.output_size) if picks is None else picks
    picks = np.ascontiguousarray(picks, np.int64)
    results = np.empty((len(points), len(picks)))
    work, out = function.new_workspace(), aligned_zeros(function.output_size)
    code, step = (function.address, function.data_address), 1 + _CALL_COST // (function.cost + 1)
    for start in range(0, len(points), step):
        part, found = points[start : start + step], results[start : start + step]
        arguments = *code, work, out, part, *part.shape, picks, len(picks), found
        if KERNELS.function("evaluate_rows")(*arguments):
            function.raise_pending(work)
    return results
