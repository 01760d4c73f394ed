"""`theano.tensor.nlinalg`."""

from ppl.common.old_names import explain_missing
from ppl.math import (
    det,
    diag,
    eigh,
    extract_diag,
    kron,
    matrix_dot,
    matrix_inverse,
    matrix_power,
    norm,
    pinv,
    slogdet,
    svd,
    trace,
)
from ppl.math.decompositions import numpy_qr

alloc_diag, inv, qr = diag, matrix_inverse, numpy_qr

__all__ = [
    "alloc_diag", "det", "diag", "eigh", "extract_diag", "inv", "kron", "matrix_dot",
    "matrix_inverse", "matrix_power", "norm", "pinv", "qr", "slogdet", "svd", "trace",
]  # fmt: skip
__getattr__ = explain_missing(__name__)
