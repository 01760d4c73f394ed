"""Gauss's hypergeometric function 2F1(a, b; c; z), which is NaN unless z < 1."""

from __future__ import annotations

from ppl.graph.ops.elementwise import Elementwise, slope
from ppl.graph.ops.kernel_op import derivative_op, kernel_op
from ppl.native import Library

_KERNELS = Library("ppl.graph.ops.hypergeometric_kernels")

_in_a = derivative_op(_KERNELS, "hyp2f1_da", [False] * 4)
_in_c = derivative_op(_KERNELS, "hyp2f1_dc", [False] * 4)
hyp2f1: Elementwise = kernel_op(
    _KERNELS,
    "hyp2f1",
    slope(lambda result, a, b, c, z: _in_a(a, b, c, z)),
    slope(lambda result, a, b, c, z: _in_a(b, a, c, z)),
    slope(lambda result, a, b, c, z: _in_c(a, b, c, z)),
    slope(lambda result, a, b, c, z: a * b / c * hyp2f1(a + 1.0, b + 1.0, c + 1.0, z)),
)
