"""A model's predictive score. It imports pandas, so import it only where it is needed."""

from __future__ import annotations

import html
from typing import Any

import numpy as np
import pandas as pd

from ppl.stats.criteria import SCALES, Rows


class ELPD(pd.Series):
    """A Series of `loo loo_se p_loo n_samples n_data_points warning loo_i pareto_k loo_scale`.

    WAIC has `waic` in place of `loo`. Later ArviZ's `elpd_loo`, `se` and `scale` work too,
    and so do early PyMC3's `LOO`, `LOO_se` and `p_LOO`, the first two always as deviances.

    `kfold` and `lfo` use the names of `loo`, and answer to their own too, such as `elpd_kfold`.
    They add the `method`, its `task`, `n_refits`, the refits that `failed`, and the Monte Carlo
    error `mcse`.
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
        if not isinstance(name, str) or name in self.index:
            return name
        newer = {f"elpd_{ic}": ic, "elpd": ic, "elpd_i": f"{ic}_i", "se": f"{ic}_se"}
        current = name.replace(self._method(), ic)
        current = (newer | {"scale": f"{ic}_scale"}).get(current, current)
        return current if current in self.index else name

    def _method(self) -> str:
        return self.loc["method"] if "method" in self.index else self.index[0]

    def __getitem__(self, key: Any) -> Any:
        return super().__getitem__(self._current_name(key))

    def __getattr__(self, name: str) -> Any:
        if name in ("LOO", "LOO_se", "WAIC", "WAIC_se") and name.lower() in self.index:
            factor = -2 / SCALES[self["scale"]]
            return self[name.lower()] * (abs(factor) if name.endswith("_se") else factor)
        if name in ("p_LOO", "p_WAIC"):
            name = name.lower()
        is_own = name.startswith("_") or name in ("index", "name") or self.empty
        return super().__getattr__(name if is_own else self._current_name(name))

    def _lines(self) -> tuple[str, list[str]]:
        """What goes above the estimates, and what goes under them."""
        head = (
            f"Computed from {self['n_samples']:,} draws and {self['n_data_points']:,} "
            f"observations, on the {self['scale']} scale."
        )
        notes = []
        if "task" in self.index:
            notes.append(
                f"{self['n_refits']:,} refits predicted {self['task']}, with a Monte Carlo error "
                f"of {self['mcse']:.2g}."
            )
        elif "pareto_k" in self.index:
            k, limit = np.ravel(self["pareto_k"]), self["good_k"]
            notes.append(
                f"Pareto k: {np.sum(k <= limit):,} good (up to {limit:.2f}), "
                f"{np.sum((k > limit) & (k <= 1)):,} bad (up to 1), {np.sum(k > 1):,} very bad."
            )
        if "task" not in self.index and "n_refits" in self.index:
            notes.append(f"Observations scored by a refit: {self['n_refits']:,}.")
        if failed := self.get("failed"):
            label, cause = next(iter(failed.items()))
            notes.append(f"Failed and not used: {len(failed):,} refits. For {label}, {cause}.")
        if self["warning"]:
            notes.append("This estimate may be unreliable: see the warning that came with it.")
        return head, notes

    def __repr__(self) -> str:
        (head, notes), ic, name = self._lines(), self.index[0], self._method()
        table = [
            f"{'':8}{'estimate':>12}{'se':>10}",
            f"{name:8}{self[ic]:12.2f}{self['se']:10.2f}",
            f"{'p_' + name:8}{self['p_' + ic]:12.2f}",
        ]
        return "\n\n".join([head, "\n".join(table), *notes])

    def _repr_html_(self) -> str:
        (head, notes), ic, name = self._lines(), self.index[0], self._method()
        return (
            f"<div><p>{head}</p><table><thead><tr><th></th><th>estimate</th><th>se</th></tr>"
            f"</thead><tbody><tr><th>{name}</th><td>{self[ic]:.2f}</td><td>{self['se']:.2f}</td>"
            f"</tr><tr><th>p_{name}</th><td>{self['p_' + ic]:.2f}</td><td></td></tr></tbody>"
            f"</table>{''.join(f'<p>{html.escape(note)}</p>' for note in notes)}</div>"
        )
