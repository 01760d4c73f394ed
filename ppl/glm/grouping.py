"""The groups that one or several factors divide the rows into."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ppl.glm.factors import unwrapped


class Membership(NamedTuple):
    """Each row's group. The fit's groups come first, and then `n_new` that it has not seen."""

    codes: np.ndarray
    n_new: int = 0


class Grouping:
    """The combinations of levels that occur in the fit, sorted; categories keep their own order."""

    def __init__(self, names: Sequence[str], values: Sequence[Any]) -> None:
        import pandas as pd

        self.name, self.factors = ":".join(names), list(names)
        found = [x.factorize(sort=True) for x in self._columns(values)]
        self._levels = [pd.Index(_whole_if_possible(levels.tolist())) for _, levels in found]
        self._groups = pd.MultiIndex.from_arrays([codes for codes, _ in found]).unique()
        self._groups = self._groups.sort_values()
        parts = [x[self._groups.get_level_values(i)].tolist() for i, x in enumerate(self._levels)]
        self.labels = parts[0] if len(parts) == 1 else _joined(list(zip(*parts, strict=True)))
        if len(self.labels) < 2:
            raise ValueError(
                f"{self.name!r} has the one group {self.labels[0]!r}, which shows nothing of how "
                "groups differ. Leave its group term out."
            )
        if len(self.labels) == len(values[0]) and any(x.dtype.kind == "f" for x in self._levels):
            raise ValueError(
                f"{self.name!r} has another fraction in every row, so it does not name groups. The "
                "groups stand after the bar, as g does in (1 + x | g)."
            )

    def _columns(self, values: Sequence[Any]) -> list[Any]:
        import pandas as pd

        columns = []
        for name, value in zip(self.factors, map(unwrapped, values), strict=True):
            if isinstance(value, dict) or np.ndim(value) != 1 or pd.isna(value).any():
                raise ValueError(f"`{name}` must give one group for each row.")
            columns.append(pd.Series(value))
        return columns

    def membership(self, values: Sequence[Any]) -> Membership:
        import pandas as pd

        places = []
        for column, levels in zip(self._columns(values), self._levels, strict=True):
            codes, own = column.factorize()
            known = levels.get_indexer(pd.Index(own.tolist()))
            places.append(np.where(known < 0, len(levels) + np.arange(len(own)), known)[codes])
        keys = pd.MultiIndex.from_arrays(places)
        codes = self._groups.get_indexer(keys).astype(np.int64)
        if not (is_new := codes < 0).any():
            return Membership(codes)
        numbers, new = keys[is_new].factorize()
        codes[is_new] = len(self.labels) + numbers
        return Membership(codes, len(new))


def _whole_if_possible(levels: list[Any]) -> list[Any]:
    """A gap turns a column of whole numbers into floats, which should not show in the labels."""
    is_whole = all(isinstance(x, float) and x.is_integer() for x in levels)
    return list(map(int, levels)) if is_whole else levels


def _joined(groups: list[tuple[Any, ...]]) -> list[str]:
    labels = [":".join(map(str, group)) for group in groups]
    return labels if len(set(labels)) == len(labels) else [":".join(map(repr, x)) for x in groups]
