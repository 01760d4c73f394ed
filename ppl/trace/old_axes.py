"""Predictive draws that also answer to `y_dim_2`. It imports xarray, so import it only on demand.

For years PyMC 5 counted chain and draw when it numbered the axes of predictions, so that books
write `y_dim_2` for the axis that is `y_dim_0` everywhere else.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Callable
from typing import Any

import xarray

_NUMBERED = re.compile(r"(.+_dim_)(\d+)")
_TAKING_DIMS = (
    *("mean", "median", "sum", "prod", "std", "var", "min", "max", "quantile", "cumsum"),
    *("all", "any", "count", "sel", "isel", "stack", "rename", "transpose", "assign_coords"),
)


def _today(data: Any, given: Any) -> Any:
    """An argument, with today's names for those axes in it that have an old one."""
    if isinstance(given, dict):
        return {_today(data, key): _today(data, value) for key, value in given.items()}
    if type(given) in (list, tuple):
        return type(given)(_today(data, each) for each in given)
    old = _NUMBERED.fullmatch(given) if isinstance(given, str) else None
    if old is None or given in data.dims or given in data.coords:
        return given
    name = f"{old[1]}{int(old[2]) - 2}"
    return name if name in data.dims else given


def _translating(method: Callable[..., Any], keys_only: bool) -> Callable[..., Any]:
    @functools.wraps(method)
    def call(self: Any, *args: Any, **kwargs: Any) -> Any:
        if not keys_only:
            return method(self, *_today(self, args), **_today(self, kwargs))
        *given, named = (
            {_today(self, key): value for key, value in x.items()} if isinstance(x, dict) else x
            for x in (*args, kwargs)
        )
        return method(self, *given, **named)

    return call


class PredictiveArray(xarray.DataArray):
    __slots__ = ()

    def __getitem__(self, key: Any) -> Any:
        return super().__getitem__(_today(self, key) if isinstance(key, str) else key)

    def __getattr__(self, name: str) -> Any:
        return super().__getattr__(_today(self, name))


class PredictiveDataset(xarray.Dataset):
    __slots__ = ()

    def __getitem__(self, key: Any) -> Any:
        found = super().__getitem__(_today(self, key) if isinstance(key, str) else key)
        if type(found) is xarray.DataArray:
            found.__class__ = PredictiveArray
        return found

    def __getattr__(self, name: str) -> Any:
        return super().__getattr__(_today(self, name))


for _class in PredictiveArray, PredictiveDataset:
    for _name in _TAKING_DIMS:  # the values that `rename` takes are new names, not old ones
        setattr(_class, _name, _translating(getattr(_class, _name), _name == "rename"))


def with_old_axes(dataset: Any) -> Any:
    """The same Dataset, answering to the old names too if it has numbered axes."""
    if any(_NUMBERED.fullmatch(str(dim)) for dim in dataset.dims):
        dataset.__class__ = PredictiveDataset
    return dataset
