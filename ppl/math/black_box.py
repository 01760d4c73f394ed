"""`as_op`: a plain Python function inside a model."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ppl.graph import FLOAT, Callback, Expr, Shape, as_array, as_expr, ops
from ppl.graph.lengths import Live
from ppl.math.axes import shape_from


def as_op(
    function: Any = None,
    otypes: Sequence[Any] | None = None,
    *,
    itypes: Sequence[Any] | None = None,
    shape: Any = None,
    gradient: Callable[..., Any] | None = None,
) -> Any:
    """Make a function of NumPy arrays, such as a simulator, usable on random variables.

    The result is float, and its shape is `shape` or else that of one trial call, with random
    variables at their start. If that call returns a tuple, so does the new function.

    `gradient(g, *inputs)` returns the gradient of `sum(g * function(*inputs))`: an array for one
    input, else one for each. Without it, `sample` chooses a step method that needs none.

    Theano's `itypes` and `otypes` check the number of inputs and results and, where an entry has
    `ndim`, their number of axes. An entry of `otypes` with a `dtype` sets the result's.

        @pm.as_op(gradient=lambda g, x: g * np.cos(x))
        def wave(x):
            return np.sin(x)
    """
    if isinstance(function, list | tuple):
        function, itypes = None, function
    if function is None:
        return functools.partial(
            as_op, otypes=otypes, itypes=itypes, shape=shape, gradient=gradient
        )
    if not callable(function):
        raise TypeError(f"pm.as_op takes a function, but got {function!r}.")
    name = getattr(function, "__name__", repr(function))

    @functools.wraps(function)
    def apply(*arguments: Any, **options: Any) -> Any:
        inputs = [as_expr(x) for x in arguments]
        if not inputs or any(isinstance(value, Expr) for value in options.values()):
            raise TypeError(f"Give {name} its arrays and random variables by position.")
        _check_types(name, "inputs", inputs, itypes)
        call = functools.partial(function, **options) if options else function
        slopes = gradient and functools.partial(_slopes, name, gradient, options)
        if shape is not None:
            return ops.callback(
                *inputs, call=Callback(name, call, shape_from(shape), FLOAT, slopes)
            )

        trial = call(*[x.eval() for x in inputs])
        several = len(otypes) > 1 if otypes else isinstance(trial, tuple)
        results = [_numbers(name, result) for result in (trial if several else [trial])]
        _check_types(name, "results", results, otypes)
        dtypes = _dtypes(otypes or [None] * len(results))
        if not several:
            found = _following_data(results[0].shape, inputs)
            return ops.callback(*inputs, call=Callback(name, call, found, dtypes[0], slopes))
        shapes = [result.shape for result in results]
        joined = Callback(
            name,
            functools.partial(_joined, call),
            (sum(result.size for result in results),),
            FLOAT,
            slopes and functools.partial(_joined_slopes, slopes, shapes),
        )
        parts = _split(ops.callback(*inputs, call=joined), shapes)
        return tuple([part.astype(dtype) for part, dtype in zip(parts, dtypes, strict=True)])

    return apply


def _following_data(shape: Shape, inputs: Sequence[Expr]) -> Shape:
    """`shape`, in which a length that an input takes from a `pm.Data` follows `set_data` too."""
    lengths = [n for x in inputs for n in x.shape if isinstance(n, Live)]
    return tuple(next((length for length in lengths if length == n), n) for n in shape)


def _check_types(name: str, what: str, values: Sequence[Any], types: Sequence[Any] | None) -> None:
    if types is None:
        return
    if len(values) != len(types):
        raise TypeError(f"{name} is declared with {len(types)} {what}, but has {len(values)}.")
    for position, (value, declared) in enumerate(zip(values, types, strict=True), 1):
        ndim = getattr(declared, "ndim", None)
        if isinstance(ndim, int) and ndim != value.ndim:
            raise TypeError(
                f"Number {position} of the {what} of {name} is declared with {ndim} axes, "
                f"but has shape {value.shape}."
            )


def _numbers(name: str, result: Any) -> np.ndarray:
    if result is None:
        raise TypeError(f"{name} returned None. It must return numbers.")
    return as_array(result)


def _dtypes(otypes: Sequence[Any]) -> list[np.dtype]:
    """Declared dtypes; else float, since a function may return `0` at the start and 0.5 later."""
    declared = [getattr(entry, "dtype", None) for entry in otypes]
    return [
        as_array(np.zeros((), dtype)).dtype if isinstance(dtype, str | np.dtype) else FLOAT
        for dtype in declared
    ]


def _slopes(
    name: str, gradient: Callable[..., Any], options: dict[str, Any], g: Any, *inputs: Any
) -> Sequence[Any]:
    slopes = gradient(g, *inputs, **options)
    listed = isinstance(slopes, tuple | list)
    if len(inputs) == 1 and not (
        listed and len(slopes) == 1 and np.shape(slopes) != inputs[0].shape
    ):
        return [slopes]
    if not listed or len(slopes) != len(inputs):
        raise ValueError(f"The gradient of {name} must return {len(inputs)} arrays, one an input.")
    return slopes


def _joined(function: Callable[..., Any], *inputs: Any) -> np.ndarray:
    return np.concatenate([np.ravel(result) for result in function(*inputs)])


def _joined_slopes(slopes: Callable[..., Any], shapes: list[Shape], g: Any, *inputs: Any) -> Any:
    return slopes(tuple(_split(g, shapes)), *inputs)


def _split(flat: Any, shapes: list[Shape]) -> list[Any]:
    ends = np.cumsum([0, *[np.prod(shape, dtype=int) for shape in shapes]]).tolist()
    return [flat[ends[i] : ends[i + 1]].reshape(shape) for i, shape in enumerate(shapes)]
