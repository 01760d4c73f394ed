"""`theano.tensor.nlinalg`."""

from ppl.common.old_names import explain_missing
from ppl.math import det, diag, extract_diag, matrix_dot, matrix_inverse, norm, trace

alloc_diag = diag

__all__ = [
    "alloc_diag", "det", "diag", "extract_diag", "matrix_dot", "matrix_inverse", "norm", "trace",
]  # fmt: skip
__getattr__ = explain_missing(__name__)
