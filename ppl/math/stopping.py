"""A scan that stops early. Shapes are fixed, so its state is held for the steps that are left."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

import numpy as np

from ppl.graph import (
    BOOL,
    INT,
    Expr,
    Placeholder,
    as_expr,
    constant_value,
    dependents,
    escaped,
    ops,
    substitute,
    toposort,
)
from ppl.graph.branch import only_if
from ppl.graph.expr import Axes, TensorLike
from ppl.graph.loop import iterate, joined, split
from ppl.graph.walk import following_data, names_under
from ppl.math import reductions
from ppl.math.axes import along, count, positions, some_axes


class until:
    """Returned after the outputs of a step of `scan`: the step at which it holds is the last.

    >>> pm.scan(lambda x: (2 * x, pm.until(2 * x > 5)), outputs_info=1, n_steps=99).eval()
    array([2, 4, 8])
    """

    def __init__(self, condition: TensorLike) -> None:
        self.condition = as_expr(condition).astype(BOOL)
        if self.condition.ndim:
            raise ValueError(
                f"until needs a scalar condition, but {self.condition!r} has shape "
                f"{self.condition.shape}. Use its .all() or .any()"
            )


def iterate_until(
    condition: Expr,
    state: Placeholder,
    next_state: Expr,
    first: Expr,
    rows: Mapping[Expr, Expr],
    extras: Sequence[Expr],
) -> tuple[list[Expr], Expr]:
    """As `iterate`, whose rows repeat once `condition` has held, and the number of real ones."""
    produced = joined([next_state, *extras, condition])
    held = Placeholder("state", (produced.size + 1,))  # it ends with the number of steps
    done = held[-2] != 0
    stepped = joined([_unless(done, produced, [state, *rows]), held[-1] + 1.0])
    (stepped,) = substitute([stepped], {state: held[: state.size]})
    start = joined([first, ops.zeros((held.size - state.size,))])
    (history,) = iterate(held, ops.where(done, held, stepped), start, rows)
    states, *columns, _, taken = split(history, [x.size for x in (state, *extras)] + [1, 1])
    stacks = [
        ops.reshape(column, shape=(history.shape[0], *x.shape)).astype(x.dtype)
        for x, column in zip(extras, columns, strict=True)
    ]
    return [states, *stacks], ops.total(taken[-1:]).astype(INT)


def _unless(done: Expr, result: Expr, sources: list[Expr]) -> Expr:
    """`result`, in which nothing that depends on `sources` is computed once the loop is `done`."""
    changing = dependents([result], sources)
    inside = [node for node in toposort([result]) if node in changing and node.inputs]
    for n in [n for node in inside for n in node.op.lengths(node.attrs)]:
        escaped(n, "a shape or a slice within a scan")
    edge = {x for node in inside for x in node.inputs}.difference(inside)
    given = [x for x in toposort([result]) if x in edge and x.size and constant_value(x) is None]
    empty = {x: np.zeros(x.shape, x.dtype) for x in sources if not x.size}

    def body(*inner: Expr) -> Expr:
        return substitute([result], {**empty, **dict(zip(given, inner, strict=True))})[0]

    return only_if(~done, body, *given) if inside else result


def cut(rows: Expr, steps: Expr, label: str) -> Expr | Stopped:
    """The first `steps` rows: an expression, unless their number is random."""
    if names_under(steps):
        return Stopped(rows, steps, label)
    return rows[: following_data(steps)]


class Stopped:
    """The output of a scan whose length is random. It offers what has a fixed shape.

    That is a row, such as `result[-1]`; the number of steps, `result.shape[0]`; and reductions
    over the steps, such as `result.sum(axis=0)`.
    """

    __array_ufunc__ = None

    def __init__(self, rows: Expr, steps: Expr, label: str) -> None:
        self._rows, self._steps, self._label = rows, steps, label
        self.ndim, self.dtype = rows.ndim, rows.dtype
        self.shape = steps, *rows.shape[1:]

    def __repr__(self) -> str:
        return self._label

    @property
    def size(self) -> Expr:
        return self._steps * math.prod(self._rows.shape[1:])

    def eval(self, inputs: Mapping[Any, Any] | None = None) -> np.ndarray:
        return self._rows.eval(inputs)[: int(self._steps.eval(inputs))]

    def __getitem__(self, index: Any) -> Any:
        first, *rest = index if isinstance(index, tuple) else (index,)
        if first is Ellipsis and len(rest) < self.ndim:
            first, rest = slice(None), [first, *rest]
        if isinstance(first, slice) and first == slice(None):
            if sum(not isinstance(entry, slice) and entry is not Ellipsis for entry in rest) > 1:
                self._refuse()  # NumPy may move the indexed axes before that of the steps
            return Stopped(self._rows[(first, *rest)], self._steps, self._label)
        if first is None or first is Ellipsis or isinstance(first, slice):
            self._refuse()
        if isinstance(first, int) and first in (0, -1):
            return self._rows[index]
        place = as_expr(first)
        if place.dtype != INT:
            self._refuse()
        place = ops.where(place < 0, place + self._steps, place)
        # A step that was not taken is out of range, as any random index may be.
        is_taken = (place >= 0) & (place < self._steps)
        return self._rows[(ops.where(is_taken, place, count(self._rows, (0,))), *rest)]

    def _reduced(self, reduce: Any, neutral: Any, axis: Axes) -> Any:
        rows, axes = self._rows, some_axes(axis, self._rows)
        if 0 not in axes:
            return Stopped(reduce(rows, axes), self._steps, self._label)
        if neutral is not None:
            is_taken = along(positions(rows, 0) < self._steps, 0, rows.ndim)
            rows = ops.where(is_taken, rows, neutral)
        return reduce(rows, axes)

    def sum(self, axis: Axes = None) -> Any:
        return self._reduced(reductions.sum, 0, axis)

    def prod(self, axis: Axes = None) -> Any:
        return self._reduced(reductions.prod, 1, axis)

    def max(self, axis: Axes = None) -> Any:
        return self._reduced(reductions.max, None, axis)

    def min(self, axis: Axes = None) -> Any:
        return self._reduced(reductions.min, None, axis)

    def mean(self, axis: Axes = None) -> Any:
        def of_taken(rows: Expr, axes: tuple[int, ...]) -> Expr:
            share = self._steps / count(rows, (0,)) if 0 in axes else 1.0
            return reductions.mean(rows, axes) / share

        return self._reduced(of_taken, 0, axis)

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError(
            f"{self._label} stops early, after a number of steps that depends on "
            f"{names_under(self._steps)}, so it has no fixed shape. Use a row such as result[-1], "
            "the number of steps result.shape[0], or the methods sum, prod, mean, min and max."
        )

    __array__ = __len__ = __iter__ = __neg__ = __abs__ = __pow__ = __rpow__ = _refuse
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = _refuse
    __truediv__ = __rtruediv__ = __matmul__ = __rmatmul__ = _refuse
    __lt__ = __le__ = __gt__ = __ge__ = _refuse
    __eq__ = __ne__ = _refuse
    __hash__ = object.__hash__
