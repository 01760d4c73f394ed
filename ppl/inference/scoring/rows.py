"""The observations of a model as rows that a refit may go without.

A hidden row loses its term, and nothing else changes. So the latent values of a hidden group or a
future time stay in the refit, where they follow their prior given all that is known.
"""

from __future__ import annotations

import dataclasses
import math
from typing import Any

import numpy as np

from ppl import math as pmath
from ppl.distributions import Flat, HiddenMarkov, MvNormal, Normal, RandomWalk
from ppl.distributions.constraints import real, real_vector
from ppl.distributions.families import forward_algorithm
from ppl.distributions.families.series import TimeSeries
from ppl.graph import Expr, as_expr, constant_value, ops, rebuild, toposort
from ppl.model import FreeVariable, Joint, ObservedVariable
from ppl.model.declare import free_variable
from ppl.model.joint.terms import Term, pointwise


class Rows:
    """One variable's observations, each with its own term. Masks have their `shape`."""

    def __init__(self, joint: Joint, variable: ObservedVariable, term: Term) -> None:
        self.joint, self.variable, self.term, self.name = joint, variable, term, term.name
        self.logp = self._pointwise()
        self.shape = tuple(map(int, self.logp.shape))
        self.size = math.prod(self.shape)
        self.present = np.ones(self.shape, bool)
        if term.gaps is not None:
            gaps = term.gaps.mask.reshape(self.size, -1)
            if np.any(gaps.any(axis=1) != gaps.all(axis=1)):
                raise ValueError(
                    f"'{self.name}' has rows with some values missing, which cannot be held out. "
                    "Leave out the incomplete rows."
                )
            self.present = ~gaps[:, 0].reshape(self.shape)

    def _pointwise(self) -> Expr:
        if self.term.gaps is not None:
            pointwise(self.term)  # refuses a density that ties the gaps to the data
        return pointwise(dataclasses.replace(self.term, gaps=None))

    def training(self, hidden: np.ndarray, until: int | None) -> list[Expr]:
        """The terms of a refit that is to predict time `until`, if it is one time.

        A gap keeps its term, which is the prior of its imputed value.
        """
        return [ops.where(as_expr(~(hidden & self.present)), self.logp, 0.0)]

    def scores(self, hidden: np.ndarray, until: int | None) -> Expr:
        """The log-density of each row, given the parameters and the rows that are not hidden."""
        return self.logp

    def labels(self) -> Any:
        """Those of the first axis, or None."""
        variable, coords = self.variable, self.joint.contents.coords
        own = [x.labels(coords) for x in variable.axes if x.position == -variable.ndim]
        named = coords.get((variable.dims or ("",))[0] or "")
        usable = [x for x in (named, *own) if x is not None and not isinstance(x, range)]
        return next((x for x in usable if (len(x),) == self.shape[:1]), None)


class Series(Rows):
    """An observed time series, whose terms are forecasts. Only its end can be hidden.

    To look further than one step ahead, the values in between are the free variable `between`.
    """

    def _pointwise(self) -> Expr:
        return self._given(self.term.value)

    def _given(self, value: Any) -> Expr:
        series: Any = self.term.distribution
        return self.joint.resolve([series.pointwise_logp(value)])[0]

    def training(self, hidden: np.ndarray, until: int | None) -> list[Expr]:
        skipped = self._skipped(hidden, until)
        if between_name(self.name) not in self.joint.values:
            return super().training(hidden, until)
        between = self.joint.values[between_name(self.name)]
        terms = [ops.where(~(hidden & self.present) | skipped, self.scores(hidden, until), 0.0)]
        # A gap has a variable of its own, which leaves its place in `between` without a prior.
        is_unused = np.ones(between.shape[0], bool)
        is_unused[np.flatnonzero(skipped) % len(is_unused)] = False
        if is_unused.any():
            terms.append(ops.where(_along(is_unused, between), -0.5 * ops.square(between), 0.0))
        return terms

    def scores(self, hidden: np.ndarray, until: int | None) -> Expr:
        skipped = self._skipped(hidden, until)
        if not skipped.any():
            return self.logp
        series, value = self.term.distribution, self.term.value
        assert value is not None
        if isinstance(series, HiddenMarkov):  # a skipped time says nothing of its state
            evidence = series._evidence(value)
            evidence = ops.where(_along(skipped, evidence), 0.0, evidence)
            terms = forward_algorithm.log_forecasts(evidence, series._moves())
            return self.joint.resolve([terms.reshape((self.size, -1)).sum(axis=1)])[0]
        between = self.joint.values[between_name(self.name)]
        # A time keeps its place in `between` from one window to the next.
        spread = ops.take(between, as_expr(np.arange(self.size) % between.shape[0]))
        return self._given(ops.where(_along(skipped, value), spread, value))

    def _skipped(self, hidden: np.ndarray, until: int | None) -> np.ndarray:
        return hidden & self.present & (np.arange(self.size) < (until or 0))


def _along(mask: np.ndarray, like: Expr) -> Expr:
    return as_expr(mask.reshape(-1, *[1] * (like.ndim - 1)))


def between_name(name: str) -> str:
    return f"{name} before the horizon"


def values_between(variable: ObservedVariable, horizon: int) -> list[FreeVariable]:
    """The free variable that a series needs to be forecast `horizon` steps ahead, if any."""
    series = variable.distribution
    if horizon == 1 or not isinstance(series, TimeSeries) or isinstance(series, HiddenMarkov):
        return []
    if isinstance(series, RandomWalk) and series.innovation_dist.support not in (real, real_vector):
        raise ValueError(
            f"The steps of '{variable.name}' are discrete or bounded, so its values before the "
            "horizon cannot be integrated over. Use horizon=1."
        )
    prior = Flat.dist(shape=(horizon - 1, *map(int, variable.shape[1:])))
    assert isinstance(variable.observations, Expr)
    first = variable.observations[0]
    start = ops.where(ops.isnan(pmath.floatX(first)), 0.0, first)
    return [free_variable(between_name(variable.name), prior, None, start)]


class Process(Rows):
    """The elements of one normal vector, such as a Gaussian process with its noise."""

    def _pointwise(self) -> Expr:
        """Each element given all the others."""
        normal: Any = self.term.distribution
        params = dict(zip(normal.params, self.joint.resolve(normal.params.values()), strict=True))
        if "chol" in params:
            factor = pmath.tril(params["chol"])
            params["cov"] = factor @ factor.T
        elif "tau" in params:
            params["cov"] = pmath.matrix_inverse(params["tau"])
        self._cov, self._residuals = params["cov"], self.term.value - params["mu"]
        precision = pmath.matrix_inverse(self._cov)
        diagonal = pmath.extract_diag(precision)
        return Normal.dist(0.0, tau=diagonal).logp(precision @ self._residuals / diagonal)

    def training(self, hidden: np.ndarray, until: int | None) -> list[Expr]:
        kept = np.flatnonzero(~(hidden & self.present))
        if not kept.size:
            return []
        return [MvNormal.dist(0.0, cov=self._cov[kept][:, kept]).logp(self._residuals[kept])]

    def scores(self, hidden: np.ndarray, until: int | None) -> Expr:
        if not hidden.any():
            return self.logp
        kept = np.flatnonzero(~hidden)
        wanted = np.flatnonzero(hidden) if until is None else np.array([until])
        errors, variances = self._residuals[wanted], pmath.extract_diag(self._cov)[wanted]
        if kept.size:
            known = self._cov[kept]
            factor = pmath.cholesky(known[:, kept])
            cross = pmath.solve_triangular(factor, known[:, wanted], lower=True)
            errors -= pmath.solve_triangular(factor, self._residuals[kept], lower=True) @ cross
            variances -= ops.square(cross).sum(axis=0)
        logp = Normal.dist(0.0, ops.sqrt(variances)).logp(errors)
        return ops.scatter_add(logp, as_expr(wanted), length=self.size)


def rows_of(joint: Joint, splits_vectors: bool = True) -> dict[str, Rows]:
    """Those of each observed variable. For `loo`, a vector is one row."""
    variables: dict[str, Any] = {x.name: x for x in joint.contents.variables}
    found: dict[str, Rows] = {}
    for term in joint.terms:
        if term.kind != "likelihood":
            continue
        if term.weight != 1.0:
            raise ValueError(
                f"'{term.name}' is scaled by total_size, so its rows stand for others that cannot "
                "be held out. Fit it to all of its data."
            )
        is_vector = type(term.distribution) is MvNormal and not term.logp.ndim
        is_whole = term.value is not None and constant_value(term.value) is not None
        kind = Process if is_vector and is_whole and splits_vectors else Rows
        kind = Series if isinstance(term.distribution, TimeSeries) else kind
        found[term.name] = kind(joint, variables[term.name], term)
    return found


def only_rows(vector: Expr, picks: np.ndarray) -> Expr | None:
    """`vector[picks]`, with the choice made as early as it can be; None if nothing is saved."""
    found: dict[Expr, Expr] = {}
    for node in toposort([vector]):
        if node.shape != vector.shape:
            continue
        first, second, *_ = [*map(constant_value, node.inputs), None, None]
        parts = [found.get(x, x if x.size == 1 else None) for x in node.inputs]
        if node.op is ops.take and second is not None and node.inputs[0].ndim == 1:
            found[node] = ops.take(node.inputs[0], second[picks])
        elif node.op is ops.matmul and first is not None and first.ndim == 2:
            found[node] = ops.matmul(first[picks], node.inputs[1])
        elif node.op.is_elementwise and not any(x is None for x in parts):
            found[node] = rebuild(node, parts)  # type: ignore[arg-type]
        else:
            found[node] = node[picks]
    return found[vector] if vector.op.is_elementwise else None
