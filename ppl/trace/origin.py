"""What a result remembers of the model that made it."""

from __future__ import annotations

import dataclasses
import pickle
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from ppl.model import Model, Snapshot


@dataclasses.dataclass(frozen=True)
class Origin:
    """Labels, data and likelihood as they were at the time; empty if there was no model.

    The likelihood is a graph, which may call a user's function. So it is pickled apart from the
    rest and unpickled only when needed: whatever happens to it, the draws come back.
    """

    dims: dict[str, tuple[str | None, ...]] = dataclasses.field(default_factory=dict)
    coords: dict[str, Any] = dataclasses.field(default_factory=dict)
    observed_data: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)
    constant_data: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)
    likelihood: Snapshot | bytes | None = None
    why_no_likelihood: str = "it was made without a model"

    @classmethod
    def of(cls, model: Model) -> Origin:
        snapshot = model.snapshot()
        return cls(
            dict(snapshot.dims),
            dict(snapshot.coords),
            dict(snapshot.observed_data),
            dict(snapshot.constant_data),
            snapshot if snapshot.observed_names else None,
            "its model has no observed variable",
        )

    def relabelled(
        self, dims: Mapping[str, Sequence[str]] | None, coords: Mapping[str, Any] | None
    ) -> Origin:
        """The same, with more dims and coords."""
        if not dims and not coords:
            return self
        named = {k: (v,) if isinstance(v, str) else tuple(v) for k, v in (dims or {}).items()}
        labels = {k: v if isinstance(v, range) else list(v) for k, v in (coords or {}).items()}
        return dataclasses.replace(self, dims=self.dims | named, coords=self.coords | labels)

    def snapshot(self) -> Snapshot:
        """The model's record of its likelihood, or an error that says why there is none."""
        likelihood, why = self.likelihood, self.why_no_likelihood
        if isinstance(likelihood, bytes):
            try:
                likelihood = pickle.loads(likelihood)
            except Exception as error:
                likelihood, why = None, f"its likelihood could not be unpickled ({error})"
        if likelihood is None:
            raise ValueError(
                f"The trace has no log-likelihood: {why}. Pass a model with observed data as "
                "`model=`."
            )
        return likelihood

    def __getstate__(self) -> dict[str, Any]:
        if self.likelihood is None or isinstance(self.likelihood, bytes):
            return self.__dict__
        try:
            return self.__dict__ | {"likelihood": pickle.dumps(self.likelihood)}
        except Exception as error:  # pickle raises many types, and so can a user's __reduce__
            why = f"its likelihood could not be pickled with it ({error})"
            return self.__dict__ | {"likelihood": None, "why_no_likelihood": why}

    def __deepcopy__(self, memo: dict[int, Any]) -> Origin:
        return self
