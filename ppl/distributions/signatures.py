"""The signatures of `Cls(name, ...)` and `Cls.dist(...)`, made from a family's own parameters.

`help` reads them here. Editors read `__init__.pyi`, which `tools/write_stub.py` writes from them.
"""

from __future__ import annotations

import functools
from inspect import Parameter, Signature, signature
from types import MethodType
from typing import Any, TypeVar, cast

_Method = TypeVar("_Method")
_OPTIONS = {
    "shape": "ShapeLike | None",
    "size": "ShapeLike | None",
    "initval": "TensorLike | None",
    "transform": "Transform | str | None",
}
_VARIABLE_OPTIONS = {"observed": "TensorLike | None", "dims": "DimsLike", "model": "Model | None"}


@functools.cache
def parameters_of(cls: Any) -> Signature:
    """A family's parameters: those of `parametrise`, or else the names in `domains`."""
    if cls.parametrise is not None:
        return signature(object.__new__(cls).parametrise)
    return Signature([Parameter(name, Parameter.POSITIONAL_OR_KEYWORD) for name in cls.domains])


def call_signature(cls: Any, named: bool) -> Signature:
    """The signature of `cls(name, ...)`, or if not `named` of `cls.dist(...)`."""
    found = {"name": Parameter("name", Parameter.POSITIONAL_OR_KEYWORD, annotation="str")}
    found = found if named else {}
    own = list(parameters_of(cls).parameters.values())
    # A family may add keywords, or have PyMC3's `__init__`. The root's are the options.
    for base in (base for base in cls.__mro__ if base.__base__ not in (object, None)):
        for method in filter(vars(base).get, ["__new__", "__init__"] if named else ["__init__"]):
            _, *given = signature(getattr(base, method)).parameters.values()
            if method == "__init__" and not own:
                own = [p for p in given if p.kind == p.POSITIONAL_OR_KEYWORD]
            own += [p for p in given if p.kind == p.KEYWORD_ONLY]
    for p in own:
        is_tensor = p.annotation in ("Any", p.empty) and p.kind != p.VAR_POSITIONAL
        tensor = "TensorLike | None" if p.default is None else "TensorLike"
        found.setdefault(p.name, p.replace(annotation=tensor) if is_tensor else p)
    options = (_VARIABLE_OPTIONS if named else {}) | _OPTIONS
    if "sigma" in found:
        options["sd"] = "TensorLike | None"
    for name, kind in options.items():
        default = "auto" if name == "transform" else None
        found.setdefault(
            name, Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=kind)
        )
    found.setdefault("options", Parameter("options", Parameter.VAR_KEYWORD))
    listed = [p for p in found.values() if p.kind != p.VAR_KEYWORD or p.name == "options"]
    return Signature(sorted(listed, key=lambda p: p.kind))


class CallSignature:
    """A `__signature__` that each subclass works out when it is asked for."""

    def __get__(self, instance: Any, cls: Any) -> Signature:
        return call_signature(cls, named=True)


class _Dist(classmethod):
    def __get__(self, instance: Any, cls: Any = None) -> Any:
        return _signed(self.__func__, cls)


@functools.cache
def _signed(function: Any, cls: Any) -> MethodType:
    method: Any = functools.wraps(function)(lambda *args, **kwargs: function(*args, **kwargs))
    first = Parameter("cls", Parameter.POSITIONAL_ONLY)
    method.__signature__ = Signature([first, *call_signature(cls, False).parameters.values()])
    return MethodType(method, cls)


def with_parameters(dist: _Method) -> _Method:
    """Give the class method `dist` the signature of whichever family it is called on."""
    return cast(_Method, _Dist(cast(Any, dist).__func__))
