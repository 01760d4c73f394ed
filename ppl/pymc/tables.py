"""Finding the row for one of PyTensor's operations, and the error when there is none.

Rows are keyed by a class or, for those of PyTensor and PyMC, by its name: names have stayed put
between their versions while modules have moved, and they need no import.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any


class ConversionError(ValueError):
    """A model, or a way of sampling it, that ppl cannot take over from PyMC."""


class FallbackWarning(UserWarning):
    """Under `activate()`, PyMC sampled a model itself."""


def names_of(value: Any) -> dict[type, str | None]:
    """Its class and the bases, nearest first, each with its name if it is PyTensor's or PyMC's."""
    return _names(value.__class__)


@functools.lru_cache(maxsize=1024)
def _names(kind: type) -> dict[type, str | None]:
    def name(base: type) -> str | None:
        package, *path = base.__module__.split(".")
        if package not in ("pytensor", "pymc"):
            return None
        return f"sparse.{base.__name__}" if "sparse" in path else base.__name__

    return {base: name(base) for base in kind.__mro__}


def is_a(value: Any, *names: str) -> bool:
    return any(name in names for name in names_of(value).values())


def look_up(table: Mapping[Any, Any], op: Any) -> tuple[Any, Any]:
    """The nearest class of `op` that has a row, and that row; or two Nones."""
    for kind, name in names_of(op).items():
        for key in (kind, name):
            if key in table:
                return kind, table[key]
    return None, None


def core_of(op: Any) -> Any:
    """What an elementwise or blockwise operation applies; any other is its own core."""
    if is_a(op, "Elemwise"):
        return op.scalar_op
    return core_of(op.core_op) if is_a(op, "Blockwise") else op


def describe(op: Any) -> str:
    core = core_of(op)
    return str(core) if is_a(core, "FromFunctionOp") else type(core).__name__


@contextmanager
def converting(name: str) -> Iterator[None]:
    """Whatever goes wrong here is a `ConversionError` that names the innermost variable."""
    try:
        yield
    except Exception as error:
        if hasattr(error, "variable"):
            raise
        cause = error if isinstance(error, ValueError) else f"{type(error).__name__}: {error}"
        named = ConversionError(f"'{name}' cannot be converted: {str(cause).rstrip('.')}.")
        named.variable = name  # type: ignore[attr-defined]
        raise named from error
