"""Data of which each iteration of a fit sees a few random rows."""

from __future__ import annotations

from typing import Any

import numpy as np

from ppl.common.arguments import whole_number
from ppl.common.arrays import first_offender, read_array
from ppl.graph import Shared


class Minibatch(Shared):
    """`batch_size` rows of `data`, drawn anew with replacement in each iteration of `pm.fit`.

    Minibatches with the same length, `batch_size` and `random_seed` take the same rows. Give the
    observed variable `total_size`, the number of rows of the whole data. Outside `pm.fit` it is
    one fixed batch.

    >>> x, y = pm.Minibatch(x_all, 100), pm.Minibatch(y_all, 100)
    >>> pm.Normal("y", slope * x, sigma, observed=y, total_size=len(y_all))
    """

    is_minibatch = True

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
        super().__init__(name, self._load(data if dtype is None else np.asarray(data, dtype)))

    def set_value(self, value: Any) -> None:
        """Replace the whole data."""
        before = self.data
        try:
            super().set_value(self._load(value))
        except ValueError:
            self.data: np.ndarray = before
            raise

    def _load(self, data: Any) -> np.ndarray:
        """Keep the data, and return the batch that stands for them."""
        array = read_array(f"The data of '{self.name}'", data)
        if not array.ndim or not len(array):
            raise ValueError(f"'{self.name}' needs rows, but its data have shape {array.shape}.")
        if np.isnan(array).any():
            raise ValueError(
                f"'{self.name}' cannot impute, but its data hold "
                f"{first_offender(np.isnan(array), array)}. Leave out the rows with gaps."
            )
        self.data = array
        rows = np.random.default_rng(self.random_seed).integers(len(array), size=self.batch_size)
        return array[rows]
