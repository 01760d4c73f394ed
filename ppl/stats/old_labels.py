"""Tables that answer to older labels. It imports pandas, so import it only where it is needed."""

from __future__ import annotations

import re
from typing import Any

import pandas as pd

_OTHER_COLUMNS = {
    "n_eff": ["ess_bulk"],
    "eff_n": ["ess_bulk"],
    "Rhat": ["r_hat"],
    "mc_error": ["mcse_mean"],
    "elpd_loo": ["loo"],
    "elpd_waic": ["waic"],
    "elpd_diff": ["d_loo", "d_waic"],
    "scale": ["loo_scale", "waic_scale"],
    "pWAIC": ["p_waic"],
    "pLOO": ["p_loo"],
    "var_warn": ["warning"],
    "shape_warn": ["warning"],
}
# These were always deviances, so they do not name a column on another scale.
_DEVIANCE_COLUMNS = {
    "WAIC": ["waic"],
    "LOO": ["loo"],
    "dWAIC": ["d_waic"],
    "dLOO": ["d_loo"],
    "SE": ["se"],
    "dSE": ["dse"],
}


class Table(pd.DataFrame):
    """A result of `summary` or `compare` that is also read as `["hpd_3%"]` or `.loc["a__0"]`."""

    @property
    def _constructor(self) -> type[Table]:
        return Table

    def __getitem__(self, key: Any) -> Any:
        return super().__getitem__(self._columns_today(key))

    def __getattr__(self, name: str) -> Any:
        is_old = name in _OTHER_COLUMNS or name in _DEVIANCE_COLUMNS
        return super().__getattr__(self._columns_today(name) if is_old else name)

    @property
    def loc(self) -> Any:
        return _Locator("loc", self)

    def _columns_today(self, key: Any) -> Any:
        if isinstance(key, list):
            return [self._columns_today(each) for each in key]
        if not isinstance(key, str) or key in self.columns:
            return key
        candidates = _OTHER_COLUMNS.get(key, [])
        if re.fullmatch(r"(hpd|hdi)_[\d.]+%?", key):
            end = key[4:].rstrip("%")
            candidates = [f"hdi_{end}%", f"hpd_{end}%", f"hpd_{end}"]
        elif key in _DEVIANCE_COLUMNS and (self.filter(like="_scale") == "deviance").all(axis=None):
            candidates = _DEVIANCE_COLUMNS[key]
        return next((name for name in candidates if name in self.columns), key)

    def _rows_today(self, key: Any) -> Any:
        if isinstance(key, list):
            return [self._rows_today(each) for each in key]
        old = re.fullmatch(r"(.+)__(\d+(?:_\d+)*)", key) if isinstance(key, str) else None
        if old is None or key in self.index:
            return key
        label = f"{old[1]}[{old[2].replace('_', ', ')}]"
        return label if label in self.index else key


class _Locator(type(pd.DataFrame().loc)):  # type: ignore[misc]
    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, tuple) and len(key) == 2:
            return super().__getitem__(
                (self.obj._rows_today(key[0]), self.obj._columns_today(key[1]))
            )
        return super().__getitem__(self.obj._rows_today(key))
