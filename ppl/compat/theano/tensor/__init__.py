"""`theano.tensor` and `pytensor.tensor`: all of `pm.math`, and their own names and types."""

import sys

from ppl.common.old_names import explain_missing
from ppl.compat.theano.black_box import Op  # noqa: F401
from ppl.compat.theano.modules import submodule
from ppl.compat.theano.tensor.basic import *  # noqa: F403
from ppl.compat.theano.tensor.later import *  # noqa: F403
from ppl.compat.theano.variables import TensorType, grad  # noqa: F401
from ppl.graph import Expr as TensorVariable
from ppl.graph.expr import TensorLike  # noqa: F401
from ppl.math import *  # type: ignore[assignment]  # noqa: F403
from ppl.math import convolve1d, convolve2d, inc_subtensor, set_subtensor

from . import extra_ops, linalg, nlinalg, nnet, slinalg, special  # noqa: F401

from ppl.compat.theano.tensor.basic import arange, as_tensor, constant, eye, take_along_axis  # type: ignore[assignment]  # isort: skip  # noqa: F401

Variable = TensorVariable
math = sys.modules[f"{__name__}.math"] = sys.modules[__name__]
signal = submodule(__name__, "signal", convolve1d=convolve1d, convolve2d=convolve2d)
subtensor = submodule(
    __name__, "subtensor", inc_subtensor=inc_subtensor, set_subtensor=set_subtensor
)
variable = submodule(__name__, "variable", TensorVariable=TensorVariable)

_DTYPES = {"": "float64", "d": "float64", "f": "float32", "l": "int64", "i": "int32", "b": "int8"}
_RANKS = {"scalar": 0, "vector": 1, "matrix": 2, "row": 2, "col": 2, "tensor3": 3, "tensor4": 4}

globals().update(
    (prefix + rank, TensorType(dtype, (False,) * ndim))
    for prefix, dtype in _DTYPES.items()
    for rank, ndim in _RANKS.items()
)
__getattr__ = explain_missing(__name__)
