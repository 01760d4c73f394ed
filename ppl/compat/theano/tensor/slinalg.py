"""`theano.tensor.slinalg`."""

from __future__ import annotations

import functools
from collections.abc import Callable

from ppl.common.old_names import explain_missing
from ppl.graph import Expr
from ppl.math import (
    block_diag,
    cho_solve,
    cholesky,
    eigvalsh,
    expm,
    kron,
    qr,
    solve,
    solve_continuous_lyapunov,
    solve_discrete_lyapunov,
    solve_triangular,
)

__all__ = [
    "Cholesky", "Solve", "block_diag", "cho_solve", "cholesky", "eigvalsh", "expm", "kron", "qr",
    "solve", "solve_continuous_lyapunov", "solve_discrete_lyapunov", "solve_lower_triangular",
    "solve_symmetric", "solve_triangular", "solve_upper_triangular",
]  # fmt: skip
__getattr__ = explain_missing(__name__)

solve_lower_triangular = functools.partial(solve_triangular, lower=True)
solve_upper_triangular = functools.partial(solve_triangular, lower=False)
solve_symmetric = solve


def Cholesky(lower: bool = True, on_error: str = "nan") -> Callable[..., Expr]:
    """The function `cholesky`. Whatever `on_error` is, a failure makes the density -inf."""
    return functools.partial(cholesky, lower=lower)


def Solve(A_structure: str = "general") -> Callable[..., Expr]:
    """The function that solves `A x = b` for a general, symmetric or triangular `A`."""
    solvers: dict[str, Callable[..., Expr]] = {
        "general": solve,
        "symmetric": solve,
        "lower_triangular": solve_lower_triangular,
        "upper_triangular": solve_upper_triangular,
    }
    if A_structure not in solvers:
        raise ValueError(f"A_structure must be one of {', '.join(solvers)}, not {A_structure!r}.")
    return solvers[A_structure]
