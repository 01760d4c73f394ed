"""`pytensor.tensor.linalg`, which joins Theano's `nlinalg` and `slinalg`."""

from ppl.common.old_names import explain_missing
from ppl.compat.theano.tensor.nlinalg import *  # noqa: F403
from ppl.compat.theano.tensor.slinalg import *  # type: ignore[assignment]  # noqa: F403

__getattr__ = explain_missing(__name__)
