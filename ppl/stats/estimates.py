"""A statistic of each variable, in a form that reads like ArviZ's and needs no xarray."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from ppl.stats.batches import for_each_element
from ppl.trace import Draws
from ppl.trace.datasets import to_dataset
from ppl.trace.draws import missing, name_of
from ppl.trace.grouped import Grouped, has_groups
from ppl.trace.selection import is_bare_array

if TYPE_CHECKING:
    import pandas as pd


class Estimate(np.ndarray):
    """An array that also has a DataArray's `.values` and, until it is computed with, `.sel`."""

    _draws: Draws | None = None

    @classmethod
    def of(cls, draws: Draws) -> Estimate:
        estimate = np.array(draws.source[0, 0]).view(cls)
        estimate._draws = draws
        return estimate

    @property
    def values(self) -> np.ndarray:
        return np.asarray(self)

    def to_xarray(self) -> Any:
        """The same numbers as a labelled `xarray.DataArray`."""
        draws = self._draws or Draws("x", self.values[None, None])
        return to_dataset({draws.name: draws}, sampled=False)[draws.name]

    def sel(self, indexers: Mapping[str, Any] | None = None, **labels: Any) -> Any:
        return self.to_xarray().sel(indexers, **labels)

    if not TYPE_CHECKING:  # or a checker would pass any misspelt method

        def __getattr__(self, name: str) -> Any:
            if name not in ("isel", "to_dataframe", "to_numpy", "to_pandas", "to_series"):
                raise AttributeError(f"An Estimate has no {name!r}; see its to_xarray().")
            return getattr(self.to_xarray(), name)

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return np.asarray(array).view(Estimate)

    def __round__(self, digits: int | None = None) -> float:
        return round(self.item(), digits)

    def __repr__(self) -> str:
        return repr(self.values) if self.ndim else repr(self.item())


class Estimates(dict[str, Estimate]):
    """A dict from a variable's name to its statistic: `pm.rhat(trace)["mu"]`, or `.mu`.

    What else an `xarray.Dataset` offers (`.max()`, `.sel`, `.to_array()`, comparison with a
    number) is passed on to `to_xarray()`, and so needs xarray.
    """

    def __init__(self, variables: Mapping[str, Draws]) -> None:
        super().__init__({name: Estimate.of(draws) for name, draws in variables.items()})
        self._variables = dict(variables)

    def __missing__(self, key: object) -> Estimate:
        if name_of(key) not in self:
            raise missing("variable", name_of(key), self)
        return self[name_of(key)]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return self[name] if name in self else getattr(self.to_xarray(), name)

    def __reduce__(self) -> tuple[Any, ...]:
        return Estimates, (self._variables,)

    def __lt__(self, limit: Any) -> Any:
        return self.to_xarray() < limit

    def __le__(self, limit: Any) -> Any:
        return self.to_xarray() <= limit

    def __gt__(self, limit: Any) -> Any:
        return self.to_xarray() > limit

    def __ge__(self, limit: Any) -> Any:
        return self.to_xarray() >= limit

    def to_xarray(self) -> Any:
        """The same numbers as an `xarray.Dataset`."""
        return to_dataset(self._variables, sampled=False)

    def to_series(self) -> pd.Series:
        """One row for each element, labelled as in `summary`."""
        import pandas as pd

        labels = [label for draws in self._variables.values() for label in draws.labels()]
        values = [draws.values.ravel() for draws in self._variables.values()]
        return pd.Series(np.concatenate(values), labels)

    def to_dataframe(self) -> pd.DataFrame:
        """A column for each variable, over the product of all dimensions, as xarray gives it."""
        import pandas as pd

        variables = self._variables.values()
        coords = {dim: labels for draws in variables for dim, labels in draws.coords.items()}
        if any(len(coords[d]) != len(v.coords[d]) for v in variables for d in v.dims):
            raise ValueError("Variables differ in the length of a dimension; use to_series().")
        shape = [len(labels) for labels in coords.values()]
        if np.prod(shape, dtype=float) > max(1e7, *(draws.size for draws in variables)):
            raise ValueError(f"The product of dimensions {shape} is too large; use to_series().")
        columns = {}
        for draws in variables:
            values = draws.values[0, 0].transpose(
                [draws.dims.index(d) for d in coords if d in draws.dims]
            )
            lengths = [len(coords[dim]) if dim in draws.dims else 1 for dim in coords]
            columns[draws.name] = np.broadcast_to(values.reshape(lengths), shape).ravel()
        if not coords:
            return pd.DataFrame(columns)
        index = pd.MultiIndex.from_product(list(coords.values()), names=list(coords))
        return pd.DataFrame(columns, index if len(coords) > 1 else index.get_level_values(0))


def estimate(
    data: Any,
    variables: Mapping[str, Draws],
    statistic: Callable[[np.ndarray], np.ndarray],
    axes: Mapping[str, Any] | None = None,
) -> Any:
    """`statistic` of each element, in the form that suits `data`.

    That is numbers for an array, a Dataset for xarray's and ArviZ's objects, and otherwise
    `Estimates`. `axes` label the statistic's own axes, which come last.
    """
    rows, start, results = for_each_element(variables.values(), statistic), 0, {}
    for name, draws in variables.items():
        values = rows[start : start + draws.size].reshape(1, 1, *draws.shape, *rows.shape[1:])
        coords = draws.coords | dict(axes or {})
        results[name] = Draws(name, values, list(coords), coords)
        start += draws.size
    if is_bare_array(data):
        (only,) = results.values()
        return only.source[0, 0]
    is_foreign = hasattr(type(data), "dims") or has_groups(data)
    if is_foreign and not isinstance(data, Grouped):
        return to_dataset(results, sampled=False)
    return Estimates(results)
