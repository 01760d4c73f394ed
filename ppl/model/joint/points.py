"""Points, which name values on either scale, and states, which are flat and unconstrained."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from ppl.common.arrays import read_array
from ppl.common.errors import naming
from ppl.graph import Expr, Placeholder, evaluate, leaves, ops, stabilise
from ppl.model.alignment import is_labelled
from ppl.model.joint.layout import Layout
from ppl.model.joint.resolver import Resolver, fresh_leaf
from ppl.model.joint.terms import Parameter
from ppl.model.labels import read_for

Point = Mapping[Any, Any]
Values = dict[Expr, np.ndarray]


def by_name(point: Point | None) -> dict[str, Any]:
    """A point whose keys may be variables, with names for keys."""
    if point is None:
        return {}
    if not hasattr(point, "items"):
        raise TypeError(f"A point is a dict from names to values, not a {type(point).__name__}.")
    return {str(getattr(key, "name", key)): value for key, value in point.items()}


class Points:
    """Reads points into the values of a model's leaves.

    Where a point has both names of a variable, they must agree.
    """

    def __init__(self, unknowns: Sequence[Parameter], layout: Layout, resolve: Resolver) -> None:
        self._unknowns, self._layout, self._resolve = unknowns, layout, resolve
        self._forward: dict[str, tuple[Placeholder, Expr]] = {}

    def values(self, state: np.ndarray) -> Values:
        state = np.asarray(state, np.float64)
        if state.shape != (self._layout.size,):
            raise ValueError(
                f"The state must have shape ({self._layout.size},), not {state.shape}."
            )
        parts = self._layout.split(state).values()
        return {unknown.leaf: part for unknown, part in zip(self._unknowns, parts, strict=True)}

    def state(self, values: Values) -> np.ndarray:
        parts = [np.ravel(values[unknown.leaf]) for unknown in self._unknowns]
        return np.concatenate([np.empty(0), *parts])

    def read(self, point: Point | None, defaults: Values | None = None) -> Values:
        """The leaves that `point` gives, and `defaults` for the others.

        A natural value outside the support gives NaN.
        """
        named, values = by_name(point), dict(defaults or {})
        for unknown in self._unknowns:
            self._read_one(unknown, named, values)
        return values

    def start(self, point: Point | None = None) -> Values:
        """Every leaf: from `point`, or else its initval or default given those before it."""
        named = by_name(point)
        values: Values = {}
        for unknown, default in zip(self._unknowns, self._starts, strict=True):
            if not self._read_one(unknown, named, values):
                values[unknown.leaf] = np.array(evaluate([default], values)[0], unknown.leaf.dtype)
        return values

    def _read_one(self, unknown: Parameter, point: dict[str, Any], values: Values) -> bool:
        leaf, name = unknown.leaf, unknown.variable.name
        if leaf.name in point:
            values[leaf] = self._read_value(leaf.name, point[leaf.name], leaf, unknown)
        if name in point and name != leaf.name:
            natural = self._read_value(name, point[name], unknown.natural, unknown)
            if leaf.name not in point or self._is_edited(unknown, natural, point, values):
                values[leaf] = self._unconstrain(unknown, natural, values)
        return leaf.name in point or name in point

    def _read_value(self, name: str, value: Any, like: Expr, unknown: Parameter) -> np.ndarray:
        if is_labelled(value) and like.shape == unknown.natural.shape:
            variable, what = unknown.variable, f"The value of '{name}'"
            value = read_for(what, value, variable.dims, variable.axes, self._resolve.coords)
        return read_value(name, value, like)

    def _is_edited(
        self, unknown: Parameter, natural: np.ndarray, point: dict[str, Any], values: Values
    ) -> bool:
        """Whether the natural value has been changed in a point that holds both names.

        ppl's own points hold arrays, so a number or list beside one is the user's. Otherwise
        either may be the edit, which is an error.
        """
        name, other = unknown.variable.name, unknown.leaf.name
        if not all(leaf in values for leaf in leaves([unknown.natural])):
            return False  # its bounds are not in the point
        (implied,) = evaluate([unknown.natural], dict(values))
        if np.allclose(natural, implied, rtol=1e-5, atol=1e-30, equal_nan=True):
            return False
        if isinstance(point[other], np.ndarray) and not isinstance(
            point[name], np.ndarray | np.generic
        ):
            return True
        raise ValueError(
            f"The point gives '{name}' as {np.array2string(natural, threshold=6)}, but its "
            f"'{other}' stands for {np.array2string(np.asarray(implied), threshold=6)}. Delete "
            f"the entry that you did not mean, as in `del point[{other!r}]`."
        )

    def _unconstrain(self, unknown: Parameter, natural: np.ndarray, values: Values) -> np.ndarray:
        name = unknown.variable.name
        if name not in self._forward:
            assert unknown.transform is not None
            given = fresh_leaf(name, natural.shape, natural.dtype)
            self._forward[name] = given, self._resolve(unknown.transform.forward(given))
        given, forward = self._forward[name]
        with naming(name):
            (free,) = evaluate([forward], {**values, given: natural})
        if unknown.transform is not None and unknown.transform.event_ndim:
            # Such a transform may normalise, and so take in a value that is off the support.
            (back,) = evaluate([unknown.natural], {**values, unknown.leaf: free})
            if not np.allclose(back, natural, rtol=1e-5):
                return np.full(unknown.leaf.shape, np.nan)
        return np.asarray(free)

    @cached_property
    def _starts(self) -> list[Expr]:
        starts = []
        for unknown in self._unknowns:
            with naming(unknown.variable.name):
                start = self.natural_start(unknown)
                if unknown.transform is not None:
                    start = self._resolve(unknown.transform.forward(start))
            starts.append(start)
        return stabilise(starts)

    def natural_start(self, unknown: Parameter) -> Expr:
        initval = unknown.variable.initval
        start = self._resolve(unknown.distribution.initial_value() if initval is None else initval)
        if unknown.gaps is not None:
            shape = tuple(map(int, unknown.distribution.shape))
            return unknown.gaps.entries(ops.broadcast_to(start, shape=shape))
        if start.shape == unknown.natural.shape:
            return start
        return ops.broadcast_to(start, shape=unknown.natural.shape)


def read_value(name: str, value: Any, like: Expr) -> np.ndarray:
    """A user's value for a variable, with the variable's shape and dtype."""
    array = read_array(f"The value of '{name}'", value)
    if like.dtype.kind != "f" and not np.all(np.isfinite(array) & (array == np.round(array))):
        raise ValueError(f"'{name}' is discrete, so its value must be whole, not {value!r:.60}.")
    if array.shape != like.shape:
        if array.size != 1:
            raise ValueError(
                f"'{name}' has shape {like.shape}, but the value given has shape {array.shape}."
            )
        array = np.full(like.shape, array.item())
    return array.astype(like.dtype, copy=False)
