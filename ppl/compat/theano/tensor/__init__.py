"""`theano.tensor`: all of `pm.math`, and Theano's own names and types."""

from ppl.common.old_names import explain_missing
from ppl.compat.theano.black_box import Op  # noqa: F401
from ppl.compat.theano.tensor.basic import *  # noqa: F403
from ppl.compat.theano.variables import TensorType, grad  # noqa: F401
from ppl.graph import Expr as TensorVariable  # noqa: F401
from ppl.math import *  # type: ignore[assignment]  # noqa: F403

from . import extra_ops, nlinalg, nnet, slinalg  # noqa: F401

from ppl.compat.theano.tensor.basic import arange, constant, eye  # type: ignore[assignment]  # isort: skip  # noqa: F401

_DTYPES = {"": "float64", "d": "float64", "f": "float32", "l": "int64", "i": "int32", "b": "int8"}
_RANKS = {"scalar": 0, "vector": 1, "matrix": 2, "row": 2, "col": 2, "tensor3": 3, "tensor4": 4}

globals().update(
    (prefix + rank, TensorType(dtype, (False,) * ndim))
    for prefix, dtype in _DTYPES.items()
    for rank, ndim in _RANKS.items()
)
__getattr__ = explain_missing(__name__)
