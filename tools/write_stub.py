"""Write ppl/distributions/__init__.pyi, which gives editors each family's parameters.

A type checker cannot work out `pm.Normal(name, mu, sigma, observed=...)` from `parametrise`, so
the stub subclasses each family with that call written out. Run this after changing a family.
"""

import inspect
from pathlib import Path

from ppl import distributions

STUB = Path(__file__).parents[1] / "ppl" / "distributions" / "__init__.pyi"
HEAD = """\
# Written by tools/write_stub.py from each family's signature. Do not edit.
# mypy: disable-error-code="misc, override, assignment, overload-overlap"
from collections.abc import Callable, Sequence
from typing import Any, Literal, Self, TypedDict, Unpack, overload

from numpy.typing import DTypeLike

from ..graph.expr import Expr, ShapeLike, TensorLike
from ..model.coords import DimsLike
from ..model.model import Model
from ..model.variables import RandomVariable
from . import constraints as constraints, transforms as transforms
from .arguments import Component
from .transforms import Transform
{imports}

MYPY = False  # jedi shows only `__init__`, and mypy would prefer it to `__new__`

class _Options(TypedDict, total=False):
    testval: TensorLike | None
    dtype: DTypeLike
    total_size: Any
"""
# Calls that do not give a variable.
OTHER_CALLS = {
    "Bound": "(cls, distribution: type[Distribution], lower: TensorLike | None = None, "
    "upper: TensorLike | None = None) -> truncated._BoundMaker",
    "LKJCholeskyCov": "(cls, name: str, *args: Any, compute_corr: Literal[True], **kwargs: Any) "
    "-> tuple[Expr, Expr, Expr]",
}


def arguments(function) -> str:
    text = str(inspect.signature(function)).replace("'auto'", '"auto"').replace("'", "")
    return "(cls, " + text[1:].replace("**options", "**options: Unpack[_Options]")


def family(name: str, cls: type) -> list[str]:
    calls = [f"def __new__{arguments(cls)} -> RandomVariable: ..."]
    if name in OTHER_CALLS:
        calls = ["@overload", f"def __new__{OTHER_CALLS[name]}: ...", "@overload", *calls]
    dist = f"def dist{arguments(cls.dist)} -> Self: ..."
    held = "".join(f"; {parameter}: Expr" for parameter in cls.domains)
    body = [
        repr(inspect.getdoc(cls)) + held,
        *calls,
        "if not MYPY: __init__ = __new__",
        "@classmethod",
        dist,
    ]
    parent = f"{cls.__module__.rpartition('.')[2]}.{cls.__name__}"
    return [f"class {name}({parent}):", *(f"    {line}" for line in body)]


def stub() -> str:
    imports, families, classes = [], [], []
    for module, names in distributions._NAMES.items():
        plain = []
        for name in names:
            value = getattr(distributions, name)
            if module.startswith("families.") and isinstance(value, type):
                families.append(module.removeprefix("families."))
                classes += family(name, value)
            else:
                plain.append(f"{name} as {name}")
        if plain:
            imports.append(f"from .{module} import {', '.join(plain)}")
    imports.append(f"from .families import {', '.join(dict.fromkeys(families))}")
    return "\n".join([HEAD.format(imports="\n".join(imports)), *classes, ""])


if __name__ == "__main__":
    STUB.write_text(stub(), encoding="utf-8")
