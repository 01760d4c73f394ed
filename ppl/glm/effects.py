"""Group effects: coefficients that differ by group, and are normal among the groups."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ppl import math as pmath
from ppl.distributions import Distribution, LKJCorr, Normal
from ppl.distributions.constraints import always
from ppl.distributions.matrix_transforms import correlation_matrix
from ppl.glm.defaults import Scales
from ppl.glm.design import GroupDesign
from ppl.graph import Expr, as_expr, constant_value, ops
from ppl.model import Model
from ppl.trace.draws import SAMPLE_DIMS


class GroupEffects:
    """The variables of one group term: `x|g` and its `x|g_sd` for each column, and `g_corr`.

    Correlated effects are declared one by one, each given those before it. That is the same
    multivariate normal, in a form that learnt centring serves where a latent block does not.
    """

    def __init__(self, design: GroupDesign, taken: Collection[str]) -> None:
        self.grouping, self._labels = design.grouping, design.labels
        self.names = [f"{label}|{self.grouping.name}" for label in design.labels]
        self._sd_names = [f"{name}_sd" for name in self.names]
        self._corr_name = None
        if design.is_correlated and len(self.names) > 1:
            numbered = _numbered(f"{self.grouping.name}_corr")
            self._corr_name = next(name for name in numbered if name not in taken)

    @property
    def hyperparameters(self) -> list[str]:
        """The names that take a prior."""
        return [*self._sd_names, *filter(None, [self._corr_name])]

    def check(self, given: Mapping[str, Any]) -> None:
        """Refuse priors and values that do not suit, before any variable is added."""
        for name in [*self._sd_names, "Group"]:
            if name in given and not _is_scale(given[name]):
                raise ValueError(
                    f"The prior {name!r} is for a standard deviation, so it must be a positive "
                    "scalar, such as pm.HalfNormal.dist(1)."
                )
        if self._corr_name is None or self._corr_name not in given:
            return
        prior, count = given[self._corr_name], len(self.names)
        if isinstance(prior, Distribution):
            fits = isinstance(prior, LKJCorr) and prior.shape == (len(self._pairs),)
        elif fits := as_expr(prior).size == len(self._pairs):
            known = constant_value(correlation_matrix(as_expr(prior).reshape(-1)))
            fits = known is None or np.linalg.eigvalsh(known)[0] > 0
        if not fits:
            raise ValueError(
                f"{self._corr_name!r} takes pm.LKJCorr.dist(eta=..., n={count}), or the values "
                f"above the diagonal of a {count} by {count} correlation matrix, row by row."
            )

    @property
    def _pairs(self) -> list[str]:
        return [f"{a}, {b}" for a, b in itertools.combinations(self._labels, 2)]

    def declare(
        self, model: Model, z: np.ndarray, scales: Scales, given: Mapping[str, Any]
    ) -> None:
        defaults = scales.group_sds(z, self._corr_name is not None)
        self._sds = [
            _declared(model, name, given.get(name, given.get("Group", default))).reshape(())
            for name, default in zip(self._sd_names, defaults, strict=True)
        ]
        self._factor: Expr | None = None  # the Cholesky factor of the covariance
        if self._corr_name is not None:
            prior = given.get(self._corr_name, LKJCorr.dist(eta=1.0, n=len(self.names)))
            is_variable = isinstance(prior, Distribution)
            pairs = (
                _dimension(model, f"{self._corr_name}_pair", self._pairs) if is_variable else None
            )
            packed = _declared(model, self._corr_name, prior, pairs).reshape(-1)
            unit = pmath.cholesky(correlation_matrix(packed))
            self._factor = pmath.stack(self._sds)[:, None] * unit
        dim = _dimension(model, self.grouping.name, self.grouping.labels)
        self.effects: list[Expr] = []
        for name in self.names:
            self.effects.append(Normal(name, *self._given_earlier(), dims=dim, model=model))

    def _given_earlier(self) -> tuple[Any, Expr]:
        """The mean and the standard deviation of the next effect."""
        j, factor = len(self.effects), self._factor
        if factor is None or not j:
            return 0.0, self._sds[j]
        slopes = pmath.solve_triangular(factor[:j, :j], factor[j, :j], lower=True, trans=True)
        return pmath.stack(self.effects, axis=1) @ slopes, factor[j, j]

    def contribution(self, design: GroupDesign, noise: Expr | None = None) -> Expr:
        """Its share of each row's predictor. `noise` is standard, by new group and effect."""
        effects, terms = self.effects, []
        if noise is not None:
            factor = pmath.diag(pmath.stack(self._sds)) if self._factor is None else self._factor
            effects = [ops.concatenate(x, noise @ factor[j], axis=0) for j, x in enumerate(effects)]
        for effect, column in zip(effects, design.z.T, strict=True):
            of_rows = effect[design.membership.codes]
            terms.append(of_rows if (column == 1).all() else of_rows * column)
        return sum(terms[1:], terms[0])


def group_effects(designs: Sequence[GroupDesign], labels: Sequence[str]) -> list[GroupEffects]:
    """One for each group term, with names that differ from each other and from `labels`."""
    found: list[GroupEffects] = []
    seen: list[tuple[str, list[str]]] = []
    for design in designs:
        own = GroupEffects(design, [*labels, *(x for y in found for x in y.hyperparameters)])
        for name, label in zip(own.names, design.labels, strict=True):
            if (key := (label, sorted(design.grouping.factors))) in seen:
                raise ValueError(
                    f"The formula has the group effect {name!r} twice. A group term has an "
                    "intercept unless it starts with 0, as in (1 | g) + (0 + x | g)."
                )
            seen.append(key)
        found.append(own)
    return found


def _is_scale(prior: Any) -> bool:
    if isinstance(prior, Distribution):
        lower = getattr(prior.support, "lower", None)
        is_positive = lower is not None and always(as_expr(lower) >= 0)
        return is_positive and not prior.discrete and prior.shape in ((), (1,))
    value = constant_value(as_expr(prior))
    return as_expr(prior).size == 1 and (value is None or bool(0 < value.item() < np.inf))


def _declared(model: Model, name: str, prior: Any, dims: str | None = None) -> Expr:
    return model.Var(name, prior, dims=dims) if isinstance(prior, Distribution) else as_expr(prior)


def _numbered(name: str) -> Iterator[str]:
    return itertools.chain([name], (f"{name}_{i}" for i in itertools.count(2)))


def _dimension(model: Model, name: str, labels: Sequence[Any]) -> str:
    """Add a dimension, under another name if a variable or other labels have this one."""
    for dim in itertools.chain([name], _numbered(f"{name}_group")):
        is_free = dim not in model.root and dim not in (*SAMPLE_DIMS, "y", "sd")
        if is_free and tuple(model.coords.get(dim, labels)) == tuple(labels):
            break
    model.add_coord(dim, labels)
    return dim
