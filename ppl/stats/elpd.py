"""The result of `loo` and `waic`. It imports pandas, so import it only where it is needed."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from ppl.stats.criteria import SCALES, Rows


class ELPD(pd.Series):
    """A Series of `loo loo_se p_loo n_samples n_data_points warning loo_i pareto_k loo_scale`.

    WAIC has `waic` in place of `loo`. Later ArviZ's `elpd_loo`, `se` and `scale` work too,
    and so do early PyMC3's `LOO`, `LOO_se` and `p_LOO`, the first two always as deviances.
    """

    # What `compare` needs to pair the pointwise scores of two models.
    _metadata = ["_name", "_rows"]
    _rows: Rows | None = None

    def copy(self, deep: bool = True) -> ELPD:
        copied = ELPD(super().copy(deep), dtype=object)
        copied._rows = self._rows
        return copied

    def _current_name(self, name: Any) -> Any:
        ic = self.index[0]
        newer = {f"elpd_{ic}": ic, "se": f"{ic}_se", "scale": f"{ic}_scale"}
        return newer.get(name, name) if isinstance(name, str) else name

    def __getitem__(self, key: Any) -> Any:
        return super().__getitem__(self._current_name(key))

    def __getattr__(self, name: str) -> Any:
        if name in ("LOO", "LOO_se", "WAIC", "WAIC_se") and name.lower() in self.index:
            factor = -2 / SCALES[self["scale"]]
            return self[name.lower()] * (abs(factor) if name.endswith("_se") else factor)
        if name in ("p_LOO", "p_WAIC"):
            name = name.lower()
        is_newer = name in ("elpd_loo", "elpd_waic", "se", "scale")
        return super().__getattr__(self._current_name(name) if is_newer else name)

    def __repr__(self) -> str:
        ic = self.index[0]
        lines = [
            f"Computed from {self['n_samples']:,} draws and {self['n_data_points']:,} "
            f"observations, on the {self['scale']} scale.",
            "",
            f"{'':8}{'estimate':>12}{'se':>10}",
            f"{ic:8}{self[ic]:12.2f}{self['se']:10.2f}",
            f"{'p_' + ic:8}{self['p_' + ic]:12.2f}",
        ]
        if "pareto_k" in self.index:
            k, limit = np.ravel(self["pareto_k"]), self["good_k"]
            lines += [
                "",
                f"Pareto k: {np.sum(k <= limit):,} good (up to {limit:.2f}), "
                f"{np.sum((k > limit) & (k <= 1)):,} bad (up to 1), {np.sum(k > 1):,} very bad.",
            ]
        if self["warning"]:
            lines += ["", "This estimate may be unreliable: see the warning that came with it."]
        return "\n".join(lines)
