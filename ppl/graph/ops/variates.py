"""Random variates as elementwise functions of uniform noise."""

from __future__ import annotations

import numpy as np

from ppl.graph.ops.elementwise import Elementwise
from ppl.native import Library

_KERNELS = Library("ppl.graph.ops.variate_kernels")


def _log_gamma_variates(shape: np.ndarray, uniform: np.ndarray) -> np.ndarray:
    shapes, uniforms = (np.array(x, order="C") for x in np.broadcast_arrays(shape, uniform))
    out = np.empty(shapes.shape)
    _KERNELS.function("log_gamma_variates")(shapes.ravel(), uniforms.ravel(), out.size, out.ravel())
    return out


# The logarithm of a Gamma(shape, 1) variate, which stays finite where the variate underflows.
log_gamma_variate = Elementwise(
    "log_gamma_variate",
    _log_gamma_variates,
    routine=lambda: _KERNELS.address("log_gamma_variate"),
    has_derivative=False,
)
