"""The coordinates, data and likelihood that a trace keeps of its model."""

from __future__ import annotations

import dataclasses
from collections.abc import Container, Mapping, Sequence
from typing import Any

import numpy as np

from ppl.common.labels import same_labels
from ppl.model import Model, Snapshot
from ppl.model.fingerprint import (
    Fingerprint,
    checksum,
    constant_arrays,
    data_keys,
    fingerprint,
    has_other_constants,
)
from ppl.model.joint.joint import FrozenModel
from ppl.model.usage import is_used_by_position
from ppl.model.variables import DataContainer
from ppl.trace.draws import Draws
from ppl.trace.pickling import dump_likelihood, load_likelihood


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
    fingerprint: Fingerprint | None = None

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
            fingerprint(model),
        )

    def recording(self, names: Container[str]) -> Origin:
        """The same, with a note of the free variables that are not among these draws."""
        if self.fingerprint is None:
            return self
        noted = self.fingerprint.copy()
        noted["unrecorded"] = [name for name in noted["free"] if name not in names]
        return dataclasses.replace(self, fingerprint=noted)

    def arranged(self, draws: Draws) -> Draws:
        """Draws whose named axes may have been sorted or transposed, as the model has them."""
        return draws.arranged(self.dims.get(draws.name, ()), self.coords)

    def checksums(self) -> dict[str, str]:
        """Of the data and the observations, by name."""
        if self.fingerprint is not None:
            return self.fingerprint["data"] | self.fingerprint["observed"]
        return {k: checksum(x) for k, x in (self.constant_data | self.observed_data).items()}

    def difference(self, other: Origin) -> str | None:
        """The first of the data or labels that both have and that differ, in words."""
        theirs = other.checksums()
        for name, value in self.checksums().items():
            if theirs.get(name, value) != value:
                return f"other values of '{name}'"
        for dim, labels in self.coords.items():
            if not same_labels(labels, other.coords.get(dim, labels)):
                return f"other labels of '{dim}'"
        then, now = self.fingerprint, other.fingerprint
        if then and now and has_other_constants(then, now["constants"]):
            return "other arrays in its model, such as predictors"
        return None

    def contents_of(self, model: Model) -> FrozenModel:
        """The model's variables with the data and labels here, whatever it holds now."""
        contents, data = model.contents(), dict(self.constant_data)
        for variable in model.observed_RVs:
            for name, part in variable.observed_parts.items():
                if isinstance(part, DataContainer) and name in self.observed_data:
                    data[part.name] = self.observed_data[name]
        return dataclasses.replace(
            contents,
            data={
                leaf: data.get(leaf.name, value) if isinstance(leaf, DataContainer) else value
                for leaf, value in contents.data.items()
            },
            coords={dim: self.coords.get(dim, x) for dim, x in contents.coords.items()},
        )

    def with_likelihood_of(self, model: Model) -> Origin:
        """The same, with the model's likelihood of the data here, or the reason why it has none."""
        fitted = self.contents_of(model)
        snapshot, ours = Snapshot(fitted, model.dims), self.checksums()
        held = {key: fitted.data[leaf] for leaf, key in data_keys(fitted).items()}
        why = None if snapshot.observed_names else "its model has no observed variable"
        for name, value in (held | snapshot.observed_data).items():
            if name in ours and ours[name] != checksum(value):
                why = f"it was fitted to other values of '{name}' than its model has"
        constants = constant_arrays(fitted).values()
        if self.fingerprint is not None and has_other_constants(self.fingerprint, constants):
            why = "its model was built on other arrays, such as predictors, than it was fitted to"
        for dim, labels in model.coords.items():
            is_relabelled = not same_labels(labels, self.coords.get(dim, labels))
            if is_relabelled and is_used_by_position(fitted.variables, dim):
                why = f"it was fitted to other labels of '{dim}' than its model has"
        return dataclasses.replace(
            self, likelihood=None if why else snapshot, why_no_likelihood=why or ""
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
                likelihood = load_likelihood(likelihood)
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
            return self.__dict__ | {"likelihood": dump_likelihood(self.likelihood)}
        except Exception as error:  # pickle raises many types, and so can a user's __reduce__
            why = f"its likelihood could not be pickled with it ({error})"
            return self.__dict__ | {"likelihood": None, "why_no_likelihood": why}

    def __deepcopy__(self, memo: dict[int, Any]) -> Origin:
        return self


class FittedPoint(dict[str, Any]):
    """A point that knows the labels and the data of its fit, so that a list of them does too."""

    def __init__(self, values: Any = (), origin: Origin | None = None) -> None:
        super().__init__(values)
        full = origin or Origin()
        self.origin = Origin(full.dims, full.coords, fingerprint=full.fingerprint)


def origin_of_points(points: Any) -> Origin:
    """That of the first point; empty for plain dicts."""
    return points[0].origin if isinstance(points[0], FittedPoint) else Origin()
