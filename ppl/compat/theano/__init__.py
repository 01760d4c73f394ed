"""The part of Theano and PyTensor that models use, on ppl's expressions.

>>> import ppl.compat.theano as theano
>>> import ppl.compat.theano.tensor as tt
"""

from functools import partial
from typing import Any

import ppl
from ppl.common.old_keywords import log
from ppl.common.old_names import explain_missing, old_name
from ppl.compat.theano import sparse, tensor  # noqa: F401
from ppl.compat.theano.black_box import Op
from ppl.compat.theano.modules import submodule
from ppl.compat.theano.settings import config
from ppl.compat.theano.variables import Print, clone, function, grad, shared
from ppl.math import as_op, dot, until
from ppl.math.choice import ifelse as _ifelse

__version__ = old_name("__version__")
__getattr__ = explain_missing(__name__)


def _scan(*args: Any, **kwargs: Any) -> Any:
    """`pm.scan`'s outputs, and the updates that Theano gave with them, of which ppl has none.

    With `return_updates=False` it gives the outputs alone, and with `return_list` always a list.
    """
    with_updates, as_list = kwargs.pop("return_updates", True), kwargs.pop("return_list", False)
    for name in "mode", "allow_gc", "profile":
        if kwargs.pop(name, None):
            log.warning("The argument `%s` of scan has no effect in ppl.", name)
    outputs = ppl.scan(*args, **kwargs)
    outputs = [outputs] if as_list and not isinstance(outputs, list) else outputs
    return (outputs, {}) if with_updates else outputs


_module = partial(submodule, __name__)
scan = _module("scan", _scan, until=until, utils=_module("scan.utils", until=until))
scan_module = _module("scan_module", until=until)
compile = _module("compile", ops=_module("compile.ops", as_op=as_op, wrap_py=as_op))
ifelse = _module("ifelse", _ifelse, ifelse=_ifelse)
printing = _module("printing", Print=Print)
gradient = _module("gradient", grad=grad)
graph = _module("graph", Op=Op, op=_module("graph.op", Op=Op))
wrap_py = as_op

__all__ = ["Op", "as_op", "clone", "config", "dot", "function", "grad", "scan", "shared", "tensor"]
