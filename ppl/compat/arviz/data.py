"""An InferenceData that needs xarray only when a group is looked at."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from ppl.common.files import replacing
from ppl.common.spellings import MISSING
from ppl.model.fingerprint import Fingerprint
from ppl.trace.datasets import without_slashes
from ppl.trace.grouped import Group, Grouped
from ppl.trace.netcdf import storable
from ppl.trace.origin import Origin


class InferenceData(Grouped):
    """Groups such as `posterior`, each an `xarray.Dataset`: `InferenceData(posterior=dataset)`."""

    def __init__(self, **datasets: Any) -> None:
        super().__init__(Origin())
        self.add_groups(datasets)

    @classmethod
    def of(cls, groups: Mapping[str, Group], fitted: Fingerprint | None = None) -> InferenceData:
        """One with these groups of variables, and the fingerprint of their model."""
        data = cls()
        data.origin = Origin(fingerprint=fitted)
        data.add_groups(groups)
        return data

    def add_groups(self, groups: Mapping[str, Any] | None = None, **more: Any) -> None:
        """Add or replace groups, each a Dataset or a dict of `(chain, draw, ...)` arrays."""
        from ppl.compat.arviz.conversions import as_group

        for name, group in {**(groups or {}), **more}.items():
            is_dataset = hasattr(type(group), "data_vars")
            super().add_groups({name: {} if is_dataset else as_group(name, group)})
            if is_dataset:
                self._datasets[name] = group

    def __setattr__(self, name: str, value: Any) -> None:
        if hasattr(type(value), "data_vars"):
            self.add_groups({name: value})
        else:
            super().__setattr__(name, value)

    def __getattr__(self, name: str) -> Any:
        if name in MISSING and name not in self.groups():
            raise AttributeError(f"ppl's InferenceData has no {name!r}. Use {MISSING[name]}.")
        return super().__getattr__(name)  # type: ignore[misc]

    def __delattr__(self, name: str) -> None:
        del self._added[name]
        self._datasets.pop(name, None)

    def __getitem__(self, group: str) -> Any:
        return self.dataset(group)

    def __iter__(self) -> Iterator[str]:
        return iter(self.groups())

    def __add__(self, other: Any) -> InferenceData:
        from ppl.compat.arviz.conversions import concat

        return concat(self, other)

    def __repr__(self) -> str:
        return "\n\t> ".join(["Inference data with groups:", *self.groups()])

    def copy(self) -> InferenceData:
        """A copy that shares no draws with this one."""
        return copy.deepcopy(self)

    def to_netcdf(self, filename: Any) -> Any:
        """Write a netCDF file that ArviZ reads too, and return its name."""
        if not self.groups():
            raise ValueError(f"There is no group to write to {filename}.")
        # Older xarray prefers SciPy's writer, which has no groups.
        engine = "h5netcdf" if find_spec("h5netcdf") else None
        with replacing(Path(filename).expanduser().resolve()) as partial:
            for index, name in enumerate(self.groups()):
                dataset = without_slashes(storable(self[name]))
                dataset.to_netcdf(partial, mode="a" if index else "w", group=name, engine=engine)
        return filename

    def map(
        self, fun: Callable[..., Any], groups: Any = None, inplace: bool = False, **kwargs: Any
    ) -> InferenceData | None:
        """Apply a function of a Dataset to the named groups, by default to all."""
        names = self.groups() if groups is None else [groups] if isinstance(groups, str) else groups
        target = self if inplace else InferenceData(**{name: self[name] for name in self})
        target.add_groups({name: fun(self[name], **kwargs) for name in names})
        return None if inplace else target

    def _where_it_applies(
        self,
        method: str,
        given: Any = None,
        *,
        groups: Any = None,
        inplace: bool = False,
        **more: Any,
    ) -> InferenceData | None:
        """A Dataset's method, with those arguments for each group whose dimensions it has."""
        arguments = {**(given or {}), **more}

        def fitting(dataset: Any) -> dict[str, Any]:
            names = {*dataset.dims, *dataset.variables}
            return {
                key: value
                for key, value in arguments.items()
                if names.issuperset(value if method == "stack" else [key])
            }

        if unknown := set(arguments).difference(*(fitting(self[name]) for name in self)):
            raise ValueError(f"{method}: no group has the dimensions for {sorted(unknown)}.")
        return self.map(lambda data: getattr(data, method)(fitting(data)), groups, inplace)

    def sel(
        self, given: Any = None, *, groups: Any = None, inplace: bool = False, **more: Any
    ) -> InferenceData | None:
        """`Dataset.sel`, on each group that has the dimensions named."""
        return self._where_it_applies("sel", given, groups=groups, inplace=inplace, **more)

    def stack(
        self, given: Any = None, *, groups: Any = None, inplace: bool = False, **more: Any
    ) -> InferenceData | None:
        """`Dataset.stack`, on each group that has the dimensions named."""
        return self._where_it_applies("stack", given, groups=groups, inplace=inplace, **more)
