"""Imputation of missing observations, which become the free variable `<name>_missing`."""

from __future__ import annotations

from typing import Any

import numpy as np

from ppl.distributions import Distribution
from ppl.distributions.transforms import Transform
from ppl.graph import Expr, Placeholder, Shape, as_expr, constant_value, ops


class MissingValues:
    """The NaNs in an array of observations."""

    def __init__(self, data: np.ndarray) -> None:
        self.data = data
        self.mask = np.isnan(data)
        self.indices = np.flatnonzero(self.mask)

    @classmethod
    def of(cls, observations: Expr) -> MissingValues | None:
        """The gaps of constant observations, if there are any."""
        data = constant_value(observations)
        if data is None or data.dtype.kind != "f" or not np.isnan(data).any():
            return None
        return cls(data)

    @property
    def shape(self) -> Shape:
        return (len(self.indices),)

    def entries(self, full: Expr) -> Expr:
        """The entries of a full-sized expression that lie in the gaps."""
        return ops.take(full.reshape(-1), as_expr(self.indices))

    def filled(self, values: Expr) -> Expr:
        """The data with `values` in the gaps."""
        flat = self.mask.reshape(-1)
        present = as_expr(self.data.reshape(-1)[~flat].astype(values.dtype))
        order = np.empty(flat.size, np.int64)
        order[~flat] = np.arange(present.size)
        order[flat] = np.arange(present.size, flat.size)
        joined = ops.concatenate(present, values, axis=0)
        return ops.take(joined, as_expr(order.reshape(self.mask.shape)))

    def transform(self, whole: Transform | None) -> Transform | None:
        """The transform of the missing values, given that of the whole variable."""
        if whole is None or whole.backward(Placeholder("u")).shape == ():
            return whole
        return _OnMissing(whole, self)


class _OnMissing(Transform):
    """An elementwise transform with bounds that differ between elements, on some of them."""

    def __init__(self, whole: Transform, gaps: MissingValues) -> None:
        self.name, self.whole, self.gaps = whole.name, whole, gaps

    def _spread(self, values: Any) -> Expr:
        mask = self.gaps.mask
        flat = ops.scatter_add(as_expr(values), as_expr(self.gaps.indices), length=mask.size)
        return flat.reshape(mask.shape)

    def forward(self, x: Any) -> Expr:
        return self.gaps.entries(self.whole.forward(self._spread(x)))

    def backward(self, u: Any) -> Expr:
        return self.gaps.entries(self.whole.backward(self._spread(u)))

    def jacobian_det(self, u: Any) -> Expr:
        return self.gaps.entries(self.whole.jacobian_det(self._spread(u)))


def has_point_masses(distribution: Distribution) -> bool:
    """Whether it is continuous with atoms, as a censored distribution is."""
    return not distribution.discrete and distribution.has_point_masses


def is_left_out(distribution: Distribution) -> bool:
    """Whether its gaps are dropped and not imputed: no sampler moves on and off a point mass."""
    return has_point_masses(distribution) and not distribution.event_ndim


def check_imputable(distribution: Distribution, transform: Transform | None) -> None:
    """Refuse missing values that a sampler could not impute one element at a time."""
    kind = type(distribution).__name__
    tied = distribution.support.event_ndim > 0 and distribution.discrete
    if tied or (transform is not None and transform.event_ndim > 0):
        raise ValueError(
            f"the data have missing values, which cannot be imputed for a {kind} because its "
            "support ties the elements of a row together. Leave out the incomplete rows"
        )
    if has_point_masses(distribution):
        raise ValueError(
            f"the data have missing values, which cannot be imputed for a {kind} because it has "
            "point masses at its bounds. Leave out the missing values"
        )
