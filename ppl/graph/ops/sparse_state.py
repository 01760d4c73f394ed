"""The sparsity pattern of a Cholesky factor, as its kernels read it."""

from ppl.native.struct import INTEGER, INTEGERS

PATTERN = {
    "size": INTEGER,
    # By columns, each with its diagonal first.
    "starts": INTEGERS,
    "rows": INTEGERS,
    # By rows, without the diagonal: where each entry is, and how many follow it in its column.
    "row_starts": INTEGERS,
    "entries": INTEGERS,
    "lengths": INTEGERS,
    "in_supernode": INTEGERS,  # whether the next three entries of the row have the same rows below
}
