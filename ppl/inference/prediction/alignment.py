"""The elements of a trace's draws, placed by label along a model's dimensions."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ppl.common.labels import as_index, label_positions, mention, same_labels
from ppl.trace import Draws
from ppl.trace.draws import is_numbering
from ppl.trace.fitted import Fitted
from ppl.trace.netcdf import as_known


class Axis(NamedTuple):
    """One axis of a variable. `places` has each element's place in the draws, or -1 if new."""

    dim: str | None
    places: np.ndarray | None  # None if nothing has moved, or if no labels tell how
    is_named: bool  # whether both have labels, which are more than a numbering from 0


class Alignment:
    """Draws `(chains, draws, *shape)` beside the dims that the model has for them."""

    def __init__(
        self,
        draws: Draws,
        dims: Sequence[str | None] | None,
        coords: Mapping[str, Sequence[Any]],
        fitted: Fitted,
    ) -> None:
        values, own = draws.values, list(draws.dims)
        dims = list(dims) if dims and len(dims) == len(own) else [None] * len(own)
        if dims != own and set(dims) == set(own):
            order = [own.index(str(dim)) for dim in dims]
            values, own = values.transpose(0, 1, *(2 + i for i in order)), [own[i] for i in order]
        self.values = values.reshape(values.shape[0] * values.shape[1], *values.shape[2:])
        self.fault: str | None = None  # why labels cannot place the draws
        self.axes = [
            Axis(None, None, False)
            if dim is None
            else self._match(dim, dim == name, draws.coords[name], coords[dim], fitted)
            for dim, name in zip(dims, own, strict=True)
        ]
        self.moved = [i for i, axis in enumerate(self.axes) if axis.places is not None]
        lengths = zip(self.axes, self.values.shape[1:], strict=True)
        self.shape = tuple(n if axis.places is None else len(axis.places) for axis, n in lengths)

    def _match(self, dim: str, is_same_dim: bool, then: Any, now: Any, fitted: Fitted) -> Axis:
        then = as_known(then, now)  # a file holds labels of unusual types as text
        numbered = [is_numbering(then), is_numbering(now)]
        if same_labels(then, now) or (numbered[0] and not is_same_dim):
            return Axis(dim, None, not numbered[1])
        is_named = not any(numbered)
        if not as_index(then).is_unique:
            self.fault = f"the labels of '{dim}' have changed, and some were repeated in the fit"
            return Axis(dim, None, is_named)
        places = label_positions(now, then)
        if (places < 0).all():  # the model may be the one that has them as text
            text = as_index([str(x) for x in then])
            places = label_positions([str(x) for x in now], text) if text.is_unique else places
        new = as_index(now)[places < 0]
        if len(new) and (fitted.had_labels(dim, now) or not is_same_dim):
            if len(new) == len(now) == len(then):  # the draws were given other names
                return Axis(dim, None, is_named)
            self.fault = f"the trace has no draws for {mention(new)} of '{dim}'"
        elif len(new) == len(now) and numbered[0] != numbered[1]:
            which = "the fit" if numbered[0] else "the model"
            self.fault = f"'{dim}' is merely numbered in {which}, so its labels cannot be matched"
        elif not new.is_unique:
            self.fault = f"new labels of '{dim}' are repeated"
        return Axis(dim, places, is_named)

    def is_new(self) -> np.ndarray:
        """For each element in the model, whether the draws lack it."""
        new = np.zeros(self.shape, bool)
        for i, axis in enumerate(self.axes):
            if axis.places is not None:
                np.moveaxis(new, i, 0)[axis.places < 0] = True
        return new

    def placed(self, values: np.ndarray) -> np.ndarray:
        """`values`, with an axis of draws and then the first of these axes, in the model's order.

        A new element holds a copy of some other.
        """
        for i, axis in enumerate(self.axes[: values.ndim - 1]):
            if axis.places is not None:
                values = np.take(values, axis.places, axis=i + 1)
        return values
