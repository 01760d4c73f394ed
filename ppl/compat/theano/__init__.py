"""The part of Theano that PyMC3 models used, on ppl's expressions.

import ppl.compat.theano as theano
import ppl.compat.theano.tensor as tt
"""

import sys
from types import ModuleType
from typing import Any

import ppl
from ppl.common.old_names import explain_missing, old_name
from ppl.compat.theano import tensor
from ppl.compat.theano.black_box import Op
from ppl.compat.theano.settings import config
from ppl.compat.theano.variables import Print, clone, function, grad, shared
from ppl.math import as_op, dot
from ppl.math.choice import ifelse as _ifelse

__version__ = old_name("__version__")
__getattr__ = explain_missing(__name__)


def scan(*args: Any, **kwargs: Any) -> tuple[Any, dict[Any, Any]]:
    """`pm.scan`'s outputs, and the updates that Theano gave with them, of which ppl has none."""
    return ppl.scan(*args, **kwargs), {}


def _submodule(path: str, **names: Any) -> ModuleType:
    """A module that only gives another path to names defined elsewhere."""
    module = sys.modules[f"{__name__}.{path}"] = ModuleType(f"{__name__}.{path}")
    vars(module).update(names, __path__=[], __getattr__=explain_missing(module.__name__))
    return module


compile = _submodule("compile", ops=_submodule("compile.ops", as_op=as_op))
ifelse = _submodule("ifelse", ifelse=_ifelse)
printing = _submodule("printing", Print=Print)
gradient = _submodule("gradient", grad=grad)
graph = _submodule("graph", op=_submodule("graph.op", Op=Op))

__all__ = ["Op", "as_op", "clone", "config", "dot", "function", "grad", "scan", "shared", "tensor"]
