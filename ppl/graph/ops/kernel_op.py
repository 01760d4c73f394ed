"""Elementwise operations whose values come from a kernel."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from ppl.graph.ops.elementwise import Elementwise, slope
from ppl.native import Library

_STEP = 1e-5


def kernel_op(kernels: Library, name: str, *rules: Callable[..., Any]) -> Elementwise:
    """The kernel `name`. For NumPy's arrays, the library's `apply_to_rows` loops over it."""

    def compute(*arguments: np.ndarray) -> np.ndarray:
        rows = np.ascontiguousarray(np.stack(np.broadcast_arrays(*arguments), axis=-1), float)
        out = np.empty(rows.shape[:-1])
        apply_to_rows = kernels.function("apply_to_rows")
        apply_to_rows(kernels.address(name), len(arguments), rows, out.size, out)
        return out

    return Elementwise(name, compute, *rules, routine=lambda: kernels.address(name))


def derivative_op(kernels: Library, name: str, is_positive: Sequence[bool]) -> Elementwise:
    """A kernel for a derivative. Only Hessians differentiate it, by differences.

    Their step is relative in the inputs that are positive.
    """

    def difference(position: int, result: Any, *values: Any) -> Any:
        before, x, after = values[:position], values[position], values[position + 1 :]
        step = _STEP * x if is_positive[position] else _STEP
        return (op(*before, x + step, *after) - op(*before, x - step, *after)) / (2 * step)

    op = kernel_op(kernels, name, *(slope(partial(difference, i)) for i in range(len(is_positive))))
    return op
