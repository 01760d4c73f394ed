"""Predictive draws that were added to a fit, and that show its groups too."""

from __future__ import annotations

from typing import Any

from ppl.trace.grouped import Group, Grouped, Predictive
from ppl.trace.selection import select


class Extended(Predictive):
    """Code for later PyMC takes the result of `extend_inferencedata=True` for the fit itself.

    The fit's groups are read when they are asked for, since its log-likelihood may be large.
    """

    def __init__(self, result: Predictive, fit: Grouped) -> None:
        dict.__init__(self, result)
        Grouped.__init__(self, fit.origin)
        self._result, self._fit = result, fit
        self.model = getattr(fit, "model", None)
        self.add_groups(result._added)

    @property
    def coords(self) -> dict[str, Any]:
        return self._result.coords

    def groups(self) -> list[str]:
        return list(dict.fromkeys([*self._fit.groups(), *self._added]))

    def group(self, name: str) -> Group:
        if name in self._added:
            return super().group(name)
        return select(self._fit, group=name, include_transformed=True)

    def dataset(self, name: str) -> Any:
        return super().dataset(name) if name in self._added else self._fit.dataset(name)

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"model": None}

    def __repr__(self) -> str:
        return repr(self._result)

    def _repr_html_(self) -> str:
        return self._result._repr_html_()
