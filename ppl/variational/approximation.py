"""Gaussian approximations to a posterior, on the unconstrained scale."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from typing import Any, cast

import numpy as np

from ppl import math as pmath
from ppl.common.arguments import whole_number
from ppl.common.memory import require_memory
from ppl.common.seeds import RandomSeed, generator
from ppl.graph import Expr, Shared, as_expr, freeze, own_constant, stabilise, substitute
from ppl.model import Joint, Model, modelcontext
from ppl.model.declare import read_expression
from ppl.model.fit_checks import JUDGED_DRAWS, checks_of, failed_checks
from ppl.model.joint.points import Point, by_name, read_value
from ppl.native import single_threaded_blas
from ppl.trace import Trace
from ppl.trace.origin import Origin
from ppl.variational.accuracy import faults_of
from ppl.variational.batching import Replaced
from ppl.variational.elbo_optimiser import unconstrained
from ppl.variational.target import shifts, whole_target

log = logging.getLogger("ppl")

MAX_FULL_RANK = 2000


class Approximation:
    """What `pm.fit` returns: a Gaussian over the flat, unconstrained vector.

    `mean`, `std` and `cov` are expressions that follow the fit; `.eval()` gives their values and
    `bij.rmap` names the parts of such a vector. `hist` holds each iteration's loss, which is an
    estimate of minus the evidence lower bound. If it is far from the posterior, its draws have
    `report.ok == False`.

    >>> approx = pm.fit()
    >>> trace = approx.sample(1000)
    >>> approx.bij.rmap(approx.std.eval())["sigma_log__"]
    """

    std: Expr
    cov: Expr
    params: list[Shared]
    backend = "native"  # of the last fit

    def __init__(self, model: Model | None, start: Point | None, random_seed: RandomSeed) -> None:
        self.model = modelcontext(model)
        self.rng, self.hist = generator(random_seed), np.empty(0)
        self._joint: Joint | None = None
        self._checked: tuple[list[np.ndarray], list[str]] | None = None
        joint = self.follow_model()
        if not joint.layout.size:
            raise ValueError("The model has no free variables, so there is nothing to fit.")
        for slot in joint.layout:
            if slot.is_discrete:
                raise ValueError(
                    f"'{slot.natural_name}' is discrete, and ADVI needs continuous variables. Sum "
                    "it out (as pm.Mixture does), or use pm.sample or pm.sample_smc."
                )
        self.ndim = joint.layout.size
        self.mean = self.mu = Shared("mu", joint.start_state(start))
        joint.check_state(self.mean.value)

    def follow_model(self, replacements: Mapping[Shared, Expr] | None = None) -> Joint:
        """Take up the model's present data; draws belong to those until the next fit."""
        model = Replaced(self.model, replacements) if replacements else self.model
        joint = model.joint()
        if hasattr(self, "_contents") and list(joint.layout) != list(self.joint.layout):
            raise ValueError(
                "more_replacements must not change the shape of a free variable."
                if replacements
                else "The model's free variables have changed, so start a new fit."
            )
        self._joint, self._contents, self._checked = joint, joint.contents, None
        self._origin = Origin.of(cast(Model, model))
        return joint

    def check(self, known: list[str] | None = None, evaluations: float = 0) -> list[str]:
        """Warnings of how this differs from the posterior, after those `known` from the fit.

        The comparison is made once for each fit, with `evaluations` of the density or more.
        """
        values = [x.value for x in self.params]
        if known is None and self._checked and all(map(np.array_equal, values, self._checked[0])):
            return list(self._checked[1])
        target = whole_target(self.joint, self.joint.start_state(), self.backend)
        with single_threaded_blas():
            faults = faults_of(self.joint, target, values[0], self.scale(), evaluations)
        advice = "Use pm.sample"
        if isinstance(self, MeanField) and self.ndim <= MAX_FULL_RANK:
            advice += ", or method='fullrank_advi' if parameters are correlated"
        found = [f"The approximation is not the posterior: {x}. {advice}." for x in faults]
        if checks_of(self._contents):
            draws = self.joint.expand(self._states(JUDGED_DRAWS, 0)[None], self.joint.naturals)
            found += failed_checks(self._contents, draws)
        self._checked = values, (known or []) + found
        for warning in self._checked[1]:
            log.warning("%s", warning)
        return list(self._checked[1])

    @property
    def joint(self) -> Joint:
        """The model as it was fitted."""
        if self._joint is None:
            self._joint = Joint(self._contents)
        return self._joint

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_joint": None, "backend": "native"}  # they suit this machine

    @property
    def bij(self) -> _Bijection:
        """`bij.rmap(vector)` is a dict by transformed name, and `bij.map(point)` its inverse."""
        return _Bijection(self.joint)

    def scale(self) -> np.ndarray:
        """The standard deviations, or for `FullRank` the covariance's Cholesky factor."""
        raise NotImplementedError

    def update(self, mean: np.ndarray, scale: np.ndarray) -> None:
        """Move to this mean and scale."""
        self.mean.set_value(mean)
        self.params[1].set_value(self._packed(unconstrained(scale)))

    def _first_scale(self, start_sigma: Point | None, default: float) -> np.ndarray:
        scale = np.full(self.ndim, default)
        for name, value in by_name(start_sigma).items():
            slot = self.joint.layout[name]
            scale[slot.slice] = read_value(name, value, self.joint.values[slot.name]).ravel()
            if not (np.isfinite(scale) & (scale > 0)).all():
                raise ValueError(f"The start_sigma of '{name}' must be positive, not {value!r}.")
        return scale

    def _packed(self, free: np.ndarray) -> np.ndarray:
        return free

    def _states(self, draws: int, random_seed: Any) -> np.ndarray:
        require_memory(draws * (16 * self.ndim + self.joint.bytes_per_draw()))
        rng, scale = self.rng if random_seed is None else generator(random_seed), self.scale()
        noise = rng.standard_normal((draws, self.ndim))
        return self.mean.value + shifts(noise, scale)

    def sample(
        self, draws: int = 500, include_transformed: bool = True, random_seed: RandomSeed = None
    ) -> Trace:
        """A trace of one chain, with so many independent `draws`.

        With `include_transformed` it has the unconstrained variables too. Without a `random_seed`,
        the random stream of the fit goes on.
        """
        joint, draws = self.joint, whole_number("draws", draws, least=1)
        hidden = () if include_transformed else joint.transforms.values()
        names = [name for name in joint.trace_names if name not in hidden]
        trace = Trace(joint.expand(self._states(draws, random_seed)[None], names))
        trace.model, trace.origin, trace.report.n_draws = self.model, self._origin, draws
        trace.report.warnings = self.check()
        return trace

    def sample_node(
        self,
        node: Any,
        size: int | None = None,
        deterministic: bool = False,
        more_replacements: Mapping[Any, Any] | None = None,
    ) -> Expr:
        """`size` draws of the expression `node`, as a constant to `.eval()`.

        With `deterministic` it is the value at the approximation's mean. `more_replacements` maps
        data in it to other data.
        """
        new = {k: read_expression("A replacement", v) for k, v in (more_replacements or {}).items()}
        joint, count = self.joint, 1 if size is None else whole_number("size", size, least=1)
        states = (
            np.tile(self.mean.value, (count, 1)) if deterministic else self._states(count, None)
        )
        (output,) = joint.resolve(freeze(substitute([as_expr(node)], new)))
        draws = joint.evaluate_states(stabilise([output])[0], states)
        return own_constant(np.array(draws[0]) if size is None else draws)


class _Bijection:
    def __init__(self, joint: Joint) -> None:
        self._joint = joint

    def rmap(self, vector: Any) -> dict[str, np.ndarray]:
        return self._joint.layout.split(np.array(vector, float))

    def map(self, point: Point) -> np.ndarray:
        return self._joint.state(point)


class MeanField(Approximation):
    """Independent normals with mean `mu` and standard deviation `softplus(rho)`.

    It approximates `model`, by default the open one. The dicts `start` and `start_sigma` give the
    first means and, on the unconstrained scale, standard deviations. `random_seed` fixes the fit
    and its draws.

    >>> pm.fit(method="advi").std.eval()
    """

    def __init__(
        self,
        model: Model | None = None,
        *,
        start: Point | None = None,
        start_sigma: Point | None = None,
        random_seed: RandomSeed = None,
    ) -> None:
        super().__init__(model, start, random_seed)
        self.rho = Shared("rho", unconstrained(self._first_scale(start_sigma, np.log(2.0))))
        self.params, self.std = [self.mu, self.rho], pmath.softplus(self.rho)

    @property
    def cov(self) -> Expr:  # type: ignore[override]
        """The diagonal covariance matrix, as an expression to `.eval()`."""
        return pmath.diag(self.std**2)

    def scale(self) -> np.ndarray:
        return np.logaddexp(0.0, self.rho.value)


class FullRank(Approximation):
    """A normal with mean `mu` and covariance `L @ L.T`, for at most 2,000 elements.

    It takes the arguments of `MeanField`.

    >>> pm.fit(method="fullrank_advi").cov.eval()
    """

    def __init__(
        self,
        model: Model | None = None,
        *,
        start: Point | None = None,
        start_sigma: Point | None = None,
        random_seed: RandomSeed = None,
    ) -> None:
        super().__init__(model, start, random_seed)
        if self.ndim > MAX_FULL_RANK:
            raise ValueError(
                f"The free variables have {self.ndim:,} elements, and the limit of full-rank ADVI "
                f"is {MAX_FULL_RANK:,}. Use method='advi'."
            )
        self._declare(np.diag(self._first_scale(start_sigma, 1.0)))

    def _declare(self, scale: np.ndarray) -> None:
        self.L_tril = Shared("L_tril", self._packed(unconstrained(scale)))
        free = pmath.expand_packed_triangular(self.ndim, self.L_tril)
        self.L = pmath.where(np.eye(self.ndim, dtype=bool), pmath.softplus(free), free)
        self.params, self.cov = [self.mu, self.L_tril], self.L @ self.L.T
        self.std = pmath.norm(self.L, axis=1)

    @classmethod
    def widening(cls, approx: MeanField, scale: np.ndarray) -> FullRank:
        """The same fit of the same data, with this Cholesky factor."""
        full = cls.__new__(cls)
        vars(full).update(vars(approx), _checked=None)
        del vars(full)["rho"]
        full._declare(scale)
        return full

    def _packed(self, free: np.ndarray) -> np.ndarray:
        return free[np.tri(self.ndim, dtype=bool)]

    def scale(self) -> np.ndarray:
        return np.array(self.L.eval())


def sample_approx(approx: Any, draws: int = 100, include_transformed: bool = True) -> Trace:
    """`approx.sample(draws, include_transformed)`; `approx` may be the `ADVI` that holds it.

    >>> trace = pm.sample_approx(pm.fit(), 1000)
    """
    return getattr(approx, "approx", approx).sample(draws, include_transformed)
