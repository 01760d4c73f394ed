"""Telling sparse matrices apart, without the import of `scipy.sparse`."""

from __future__ import annotations

from typing import Any


def is_sparse(data: Any) -> bool:
    """Whether it is a sparse matrix or array, SciPy's or ppl's."""
    return hasattr(type(data), "nnz")


def sparse_refusal(what: str, matrix: Any) -> TypeError:
    return TypeError(
        f"{what} is a sparse matrix of shape {matrix.shape}, where a dense array is needed. Use it "
        "in a product, as in S @ x, or make it dense yourself with .toarray()."
    )
