"""`theano.sparse` and `pytensor.sparse`: products with SciPy's sparse matrices."""

from ppl.common.old_names import explain_missing
from ppl.math import dot
from ppl.math.sparse import SparseMatrix, as_sparse

as_sparse_variable, structured_dot = as_sparse, dot
dense_from_sparse, sp_sum, transpose = (
    SparseMatrix.toarray,
    SparseMatrix.sum,
    SparseMatrix.transpose,
)

__all__ = [
    "as_sparse", "as_sparse_variable", "dense_from_sparse", "dot", "sp_sum", "structured_dot",
    "transpose",
]  # fmt: skip
__getattr__ = explain_missing(__name__)
