"""The table from PyTensor's operations to ppl's expressions.

A rule is `rule(op, *inputs)`, and returns an expression or a list of them. That of a scalar
operation gets whole arrays, which it must broadcast. Operations made of an inner graph need none.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

from ppl import math as pmath
from ppl.graph import Expr, as_expr, ops, single_value
from ppl.graph.ops.hypergeometric import hyp2f1
from ppl.pymc import arrays
from ppl.pymc.arrays import lengths, whole

Rule = Callable[..., Any]


def reciprocal(x: Expr) -> Expr:
    if x.op is ops.divide and single_value(x.inputs[0]) == 1 and x.inputs[1].shape == x.shape:
        return x.inputs[1]
    return 1.0 / x


def _fold(combine: Rule) -> Rule:
    return lambda *operands: functools.reduce(combine, operands)


def _log(x: Expr) -> Expr:
    """PyTensor 2 writes `logaddexp` out, and leaves it to its compiler to make that safe."""
    terms, pending = [], [x]
    while pending and pending[-1].op in (ops.add, ops.exp):
        node = pending.pop()
        if node.op is ops.add:
            pending += node.inputs
        else:
            terms.append(node.inputs[0])
    return ops.log(x) if pending else functools.reduce(pmath.logaddexp, terms)


def _axes(op: Any, x: Expr) -> tuple[int, ...]:
    if op.axis is None or not x.ndim:
        return tuple(range(x.ndim))
    return (op.axis,) if isinstance(op.axis, int) else tuple(op.axis)


def _along_axes(function: Rule) -> Rule:
    def rule(op: Any, x: Expr) -> Expr:
        axes = _axes(op, x)
        return function(x, axis=axes[0] if len(axes) == 1 else axes)

    return rule


def _along_given_axis(function: Rule) -> Rule:
    """PyTensor 2 has the axis as an input."""
    return lambda op, x, *axis: function(x, axis=int(axis[0]) if axis else op.axis)


def _convolve(function: Rule) -> Rule:
    return lambda op, a, b, is_full: function(a, b, "full" if is_full else "valid")


def _solve(op: Any, a: Expr, b: Expr) -> Expr:
    kind = op.assume_a if op.assume_a in ("sym", "pos") else "gen"
    return pmath.solve(a, b, assume_a=kind, lower=op.lower, b_ndim=op.b_ndim)


def _eigh(op: Any, a: Expr, b: Expr | None = None) -> Any:
    return pmath.eigh(a, b, lower=op.lower if hasattr(op, "lower") else op.UPLO == "L")


def _searchsorted(op: Any, table: Expr, values: Expr, order: Expr | None = None) -> Expr:
    return pmath.searchsorted(table if order is None else table[order], values, op.side)


# Those whose rule needs nothing of the operation itself.
_FUNCTIONS: dict[str, Rule] = {
    # Arithmetic
    "Add": _fold(operator.add),
    "Mul": _fold(operator.mul),
    "Sub": operator.sub,
    "TrueDiv": operator.truediv,
    "IntDiv": operator.floordiv,
    "Mod": operator.mod,
    "Pow": operator.pow,
    "Neg": operator.neg,
    "Reciprocal": reciprocal,
    "Abs": pmath.abs_,
    "Sign": pmath.sgn,
    "Sqr": pmath.sqr,
    "Sqrt": pmath.sqrt,
    "Maximum": _fold(pmath.maximum),
    "Minimum": _fold(pmath.minimum),
    "ScalarMaximum": pmath.maximum,
    "ScalarMinimum": pmath.minimum,
    "Clip": lambda x, low, high: ops.where(x < low, low, pmath.minimum(x, high)),
    "Ceil": pmath.ceil,
    "Floor": pmath.floor,
    "Trunc": ops.trunc,
    "RoundHalfToEven": ops.rint,
    "RoundHalfAwayFromZero": lambda x: pmath.sgn(x) * pmath.floor(abs(x) + 0.5),
    # Logic. Every result is cast to the type that PyTensor gives it.
    "Identity": lambda x: x,
    "Cast": lambda x: x,
    "Second": arrays.second,
    "Switch": ops.where,
    "LT": operator.lt,
    "LE": operator.le,
    "GT": operator.gt,
    "GE": operator.ge,
    "EQ": pmath.eq,
    "NEQ": pmath.neq,
    "AND": _fold(operator.and_),
    "OR": _fold(operator.or_),
    "XOR": _fold(operator.xor),
    "Invert": lambda x: ~x if x.dtype.kind == "b" else -1 - x,
    "IsNan": pmath.isnan,
    "IsInf": pmath.isinf,
    # Exponentials and angles
    "Exp": pmath.exp,
    "Exp2": lambda x: pmath.exp(math.log(2) * x),
    "Expm1": pmath.expm1,
    "Log": _log,
    "Log2": pmath.log2,
    "Log10": pmath.log10,
    "Log1p": pmath.log1p,
    "Log1mexp": lambda x: pmath.log1mexp(x, negative_input=True),
    "Sigmoid": pmath.sigmoid,
    "Softplus": pmath.softplus,
    "LogAddExp": _fold(pmath.logaddexp),
    "XLogY": pmath.xlogy,
    "XLog1PY": pmath.xlog1py,
    "Deg2Rad": lambda x: x * (math.pi / 180),
    "Rad2Deg": lambda x: x * (180 / math.pi),
    **{
        name: getattr(pmath, name.lower())
        for stem in ("Sin", "Cos", "Tan")
        for name in (stem, f"{stem}h", f"Arc{stem}", f"Arc{stem}h")
    },
    "ArcTan2": pmath.arctan2,
    # Special functions
    "Erf": pmath.erf,
    "Erfc": lambda x: 2 * ops.ndtr(-math.sqrt(2) * x),  # whose logarithm does not underflow
    "Erfcx": pmath.erfcx,
    "Erfinv": pmath.erfinv,
    "Erfcinv": pmath.erfcinv,
    "Gamma": pmath.gamma,
    "GammaLn": pmath.gammaln,
    "Psi": pmath.digamma,
    "TriGamma": pmath.tri_gamma,
    "PolyGamma": lambda order, x: pmath.polygamma(int(order), x),
    "GammaInc": pmath.gammainc,
    "GammaIncC": pmath.gammaincc,
    "GammaL": pmath.gammal,
    "GammaU": pmath.gammau,
    "BetaInc": pmath.betainc,
    "Hyp2F1": hyp2f1,
    **{
        name: getattr(pmath, name.lower())
        for name in ("J0", "J1", "Jv", "I0", "I1", "Iv", "Ive", "Kve")
    },
    # Shapes
    "Shape": lambda x: arrays.make_vector(None, *map(as_expr, x.shape)),
    "SpecifyShape": lambda x, *shape: x,
    "Reshape": lambda x, shape: x.reshape(lengths(shape)),
    "Alloc": lambda value, *shape: arrays.alloc(value, [whole(n) for n in shape]),
    "AllocEmpty": lambda *shape: pmath.zeros([whole(n) for n in shape]),
    "ARange": pmath.arange,
    "Eye": lambda n, m, k: pmath.eye(whole(n), whole(m), whole(k)),
    "MakeSlice": slice,
    "CpuContiguous": lambda x: x,
    "Print": lambda x: x,
    # Matrices
    "Dot": pmath.matmul,
    "BatchedDot": pmath.matmul,
    "MatrixInverse": pmath.matrix_inverse,
    "Det": pmath.det,
    "SLogDet": pmath.slogdet,
    "PosDefMatrix": lambda a: pmath.all(pmath.diagonal(pmath.cholesky(a)) > 0),
    "Expm": pmath.expm,
    "BlockDiagonal": pmath.block_diag,
    "FillDiagonal": pmath.fill_diagonal,
    "SolveBilinearDiscreteLyapunov": pmath.solve_discrete_lyapunov,
    "sparse.Dot": pmath.dot,
    "sparse.StructuredDot": pmath.dot,
}


def _ignoring_op(function: Rule) -> Rule:
    return lambda op, *inputs: function(*inputs)


OPERATIONS: dict[Any, Rule] = {name: _ignoring_op(f) for name, f in _FUNCTIONS.items()} | {
    # Reductions
    "Sum": _along_axes(pmath.sum),
    "Prod": _along_axes(pmath.prod),
    "All": _along_axes(pmath.all),
    "Any": _along_axes(pmath.any),
    "Max": _along_axes(pmath.max),
    "Min": _along_axes(pmath.min),
    "Argmax": arrays.argmax,
    "Softmax": _along_axes(pmath.softmax),
    "LogSoftmax": _along_axes(pmath.log_softmax),
    "LogSumExp": _along_axes(functools.partial(pmath.logsumexp, keepdims=False)),
    "CumOp": lambda op, x: (pmath.cumsum if op.mode == "add" else pmath.cumprod)(x, op.axis),
    "SortOp": _along_given_axis(pmath.sort),
    "ArgSortOp": _along_given_axis(pmath.argsort),
    "SearchsortedOp": _searchsorted,
    # Shapes and indices
    "Shape_i": lambda op, x: as_expr(x.shape[op.i]),
    "DimShuffle": arrays.dim_shuffle,
    "MakeVector": arrays.make_vector,
    "Join": arrays.join,
    "Split": arrays.split,
    "JoinDims": arrays.join_dims,
    "SplitDims": arrays.split_dims,
    "Repeat": lambda op, x, repeats: pmath.repeat(x, repeats, op.axis),
    "ExtractDiag": lambda op, x: pmath.diagonal(x, op.offset, op.axis1, op.axis2),
    "Subtensor": arrays.subtensor,
    "AdvancedSubtensor": arrays.subtensor,
    "AdvancedSubtensor1": arrays.subtensor,
    "IncSubtensor": arrays.inc_subtensor,
    "AdvancedIncSubtensor": arrays.inc_subtensor,
    "AdvancedIncSubtensor1": arrays.inc_subtensor,
    "CheckAndRaise": arrays.check,
    "IfElse": lambda op, holds, *x: [
        ops.where(holds, a, b) for a, b in zip(x[: op.n_outs], x[op.n_outs :], strict=True)
    ],
    # Matrices and signals
    "Cholesky": lambda op, a: pmath.cholesky(a, op.lower),
    "Solve": _solve,
    "SolveTriangular": lambda op, a, b: pmath.solve_triangular(
        a, b, op.lower, unit_diagonal=op.unit_diagonal, b_ndim=op.b_ndim
    ),
    "CholeskySolve": lambda op, c, b: pmath.cho_solve((c, op.lower), b, b_ndim=op.b_ndim),
    "MatrixPinv": lambda op, a: pmath.pinv(a, op.hermitian),
    "Eigh": _eigh,
    "Eigvalsh": lambda op, a, b=None: pmath.eigvalsh(a, b, op.lower),
    "SVD": lambda op, a: pmath.svd(a, op.full_matrices, op.compute_uv),
    "Convolve1d": _convolve(pmath.convolve1d),
    "Convolve2d": _convolve(pmath.convolve2d),
}

# Their rules take stacks as they are. Any other is vectorised, when it comes in a `Blockwise`.
TAKE_STACKS = (
    "Dot",
    "Cholesky",
    "Solve",
    "SolveTriangular",
    "CholeskySolve",
    "MatrixInverse",
    "Det",
    "Convolve1d",
    "Convolve2d",
)
