"""Data of which each iteration of a fit sees a few random rows."""

from __future__ import annotations

from typing import Any

import numpy as np

from ppl.common.arguments import whole_number
from ppl.common.arrays import first_offender, read_labelled
from ppl.graph import Shared


class Minibatch(Shared):
    """`data`, of which each iteration of `pm.fit` takes `batch_size` random rows.

    The minibatches of one likelihood take the same rows, and it is scaled up to the whole data.
    Everywhere else, as in `pm.sample`, predictions and `pm.loo`, it is the whole data.
    `random_seed` is mixed into the seed of the fit. The data are cast to `dtype`, if it is given,
    and `name` stands for them in messages.

    >>> x, y = pm.Minibatch(x_all, 100), pm.Minibatch(y_all, 100)
    >>> pm.Normal("y", slope * x, sigma, observed=y)
    """

    is_minibatch = True

    def __new__(cls, *arrays: Any, **options: Any) -> Any:
        """`x, y = Minibatch(x_all, y_all, batch_size=100)` gives one for each array."""
        if len(arrays) > 1 and "batch_size" in options:
            return tuple(cls(array, **options) for array in arrays)
        return object.__new__(cls)

    def __init__(
        self,
        data: Any,
        batch_size: Any = 128,
        dtype: Any = None,
        *,
        name: str = "Minibatch",
        random_seed: int = 42,
    ) -> None:
        if isinstance(batch_size, list | tuple):
            if not batch_size or any(n not in (None, Ellipsis) for n in batch_size[1:]):
                raise ValueError(f"Only rows can be batched, but batch_size is {batch_size!r}.")
            batch_size = batch_size[0]
            if isinstance(batch_size, tuple):
                batch_size, random_seed = batch_size
        self.name, self.batch_size = name, whole_number("batch_size", batch_size, least=1)
        self.random_seed = whole_number("random_seed", random_seed)
        array, self.row_labels = self._read(data)
        super().__init__(name, array if dtype is None else array.astype(dtype))

    def set_value(self, value: Any) -> None:
        """Replace the whole data."""
        array, labels = self._read(value)
        super().set_value(array)
        self.row_labels = labels

    def whole_shape(self, shape: Any) -> Any:
        """The `shape` of a variable that observes this; None if it is that of one batch."""
        first = shape[0] if isinstance(shape, list | tuple) and shape else shape
        return None if type(first) is int and first == self.batch_size else shape

    def _read(self, data: Any) -> tuple[np.ndarray, Any]:
        array, labels, _ = read_labelled(f"The data of '{self.name}'", data)
        if not array.ndim or not len(array):
            raise ValueError(f"'{self.name}' needs rows, but its data have shape {array.shape}.")
        if np.isnan(array).any():
            raise ValueError(
                f"'{self.name}' cannot impute, but its data hold "
                f"{first_offender(np.isnan(array), array)}. Leave out the rows with gaps."
            )
        return array, labels[0]
