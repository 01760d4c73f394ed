"""`pad`: an array extended at its ends."""

from __future__ import annotations

from typing import Any

import numpy as np

from ppl.common.choices import one_of
from ppl.graph import Expr, as_expr, implements, ops
from ppl.graph.expr import TensorLike
from ppl.math import reductions
from ppl.math.axes import along, count, first_integers, whole_number
from ppl.math.shapes import broadcast_to, concatenate, moveaxis


def _mirrored(places: Expr, period: Expr, turn: Expr) -> Expr:
    places = places % ops.maximum(period, 1)
    return ops.minimum(places, turn - places)


# The element that stands at a place outside 0, 1, ..., n - 1.
_SOURCES: dict[str, Any] = {
    "edge": lambda places, n: ops.minimum(ops.maximum(places, 0), n - 1),
    "wrap": lambda places, n: places % n,
    "symmetric": lambda places, n: _mirrored(places, 2 * n, 2 * n - 1),
    "reflect": lambda places, n: _mirrored(places, 2 * n - 2, 2 * n - 2),
}
_STATISTICS: dict[str, Any] = {
    "maximum": reductions.max,
    "minimum": reductions.min,
    "mean": reductions.mean,
    "median": np.median,
}
_OPTIONS = {
    "constant": "constant_values",
    "linear_ramp": "end_values",
    **dict.fromkeys(_STATISTICS, "stat_length"),
    **dict.fromkeys(["reflect", "symmetric"], "reflect_type"),
    **dict.fromkeys(["edge", "wrap"]),
}


def _per_end(name: str, given: Any, x: Expr) -> list[list[Any]]:
    """A value for each end of each axis, from one for all, a pair, or a pair for each axis."""

    def entries(value: Any, n: int) -> list[Any]:
        listed = list(value) if isinstance(value, tuple | list) or np.ndim(value) else [value]
        if len(listed) not in (1, n):
            raise ValueError(
                f"{name} must be a number, a pair (before, after), or a pair for each of the "
                f"{x.ndim} axes of {x!r}, but it is {given!r}."
            )
        return listed * (n // len(listed))

    first = given[0] if isinstance(given, tuple | list) and given else None
    is_nested = isinstance(first, tuple | list) or np.ndim(given if first is None else [first]) > 1
    return [entries(pair, 2) for pair in entries(given if is_nested else [given], x.ndim)]


def _margin(x: Expr, width: int, is_after: bool, mode: str, option: Any) -> Expr:
    """The rows that go before or after those of `x`."""
    n, steps = count(x, (0,)), first_integers(width)
    if mode in _SOURCES:
        places = steps + n if is_after else steps - as_expr(width)
        return ops.take(x, _SOURCES[mode](places, n))
    if mode in _STATISTICS:
        if option is not None and (length := whole_number(option, "`stat_length`")) <= 0:
            raise ValueError(f"stat_length must be at least 1, but it is {length}.")
        near = x if option is None else x[-length:] if is_after else x[:length]
        value = _STATISTICS[mode](near, 0)
    elif mode == "linear_ramp":
        share = along((steps[::-1] if is_after else steps) / as_expr(width), 0, x.ndim)
        value = option + share * (x[-1 if is_after else 0] - option)
    else:
        value = as_expr(option)
    return broadcast_to(value, (width, *x.shape[1:]))


@implements(np.pad)
def pad(
    x: TensorLike,
    pad_width: Any,
    mode: str = "constant",
    *,
    constant_values: Any = None,
    end_values: Any = None,
    stat_length: Any = None,
    reflect_type: str | None = None,
) -> Expr:
    """`np.pad`: `x` with `pad_width` more elements before and after, along each axis.

    Whole numbers become floats if the new elements may be fractions.

    >>> pm.math.pad([1, 2, 3], (2, 1), mode="edge").eval()
    array([1, 1, 1, 2, 3, 3])
    """
    x, own = as_expr(x), _OPTIONS[one_of("mode", mode, tuple(_OPTIONS))]
    given = {
        "constant_values": constant_values,
        "end_values": end_values,
        "stat_length": stat_length,
        "reflect_type": reflect_type,
    }
    for name, value in given.items():
        if value is not None and name != own:
            raise ValueError(f"The mode {mode!r} of `pad` takes no {name}.")
    one_of("reflect_type", reflect_type or "even", ("even",))
    option = given.get(own or "")
    if option is None and mode not in _STATISTICS:
        option = np.zeros((), x.dtype)
    widths, options = _per_end("pad_width", pad_width, x), _per_end(str(own), option, x)
    for axis in range(x.ndim):
        before, after = (whole_number(n, "`pad_width`") for n in widths[axis])
        if min(before, after) < 0:
            raise ValueError(f"pad_width cannot be negative, but it is {pad_width!r}.")
        if mode != "constant" and not x.shape[axis]:
            raise ValueError(f"{x!r} is empty, so only the mode 'constant' can pad it.")
        rows, (first, last) = moveaxis(x, axis, 0), options[axis]
        margins = _margin(rows, before, False, mode, first), _margin(rows, after, True, mode, last)
        x = concatenate([moveaxis(part, 0, axis) for part in (margins[0], rows, margins[1])], axis)
    return x
