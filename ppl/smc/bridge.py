"""The tempering path: a model's density as a prior that can be drawn from, and a likelihood."""

from __future__ import annotations

import copy

import numpy as np

from ppl.compiler import Function, compile_density
from ppl.distributions import Cauchy, Distribution
from ppl.distributions.families.lost_mass import log_mass_kept, may_weigh_parents
from ppl.graph import (
    Expr,
    Placeholder,
    as_expr,
    ops,
    stabilise,
    without_gradient,
)
from ppl.model import Joint, SamplingError
from ppl.model.joint.batches import evaluate_one
from ppl.model.joint.points import Values
from ppl.model.joint.resolver import cut_loose
from ppl.model.joint.terms import Parameter, total_of
from ppl.smc import priors

TRIAL_DRAWS = 500
# Unconstrained values up to which a stand-in's draws serve as parameters of real and whole values.
REACH = {"f": 200.0, "i": 30.0}


class Bridge:
    """The `prior` and the `likelihood` of a model, compiled over the elements of a particle.

    A variable that cannot be drawn, such as a Flat one, or whose draws underflow, starts from a
    wide stand-in. Its own term over the stand-in's then counts as likelihood, so that the product
    is still the model's density.
    """

    def __init__(self, joint: Joint) -> None:
        self.joint = joint
        joint.start_states([])  # refuses what no sampler can move
        self._undrawable: set[Placeholder] = set()
        self._stand_ins: dict[Placeholder, Distribution] = {}
        self._constraints = priors.constraints_of(joint)
        self._draw(np.random.default_rng(0), TRIAL_DRAWS, is_trial=True)
        self._compile(*self._split(with_data=True))

    def why_no_evidence(self) -> str | None:
        """The cause, if the model has no marginal likelihood."""
        if cause := priors.flat_cause(self.joint):
            return cause
        for unknown in self._unchecked():
            if priors.is_improper(self.joint, unknown, self.joint.start_state()):
                return priors.improper(unknown.variable.name)
        return None

    def _unchecked(self) -> list[Parameter]:
        """The variables whose priors, being without draws, need not integrate to 1."""
        return [x for x in self.joint.parameters if x.leaf in self._undrawable and x.gaps is None]

    def to_prior(self) -> Bridge | None:
        """The bridge that ends at the prior, if that is needed to measure the prior's integral."""
        is_cut = any(may_weigh_parents(x.distribution) for x in self.joint.parameters)
        is_cut |= any(x.transform is not None and x.transform.sorts for x in self.joint.parameters)
        if not (self._unchecked() or (self._stand_ins and (is_cut or self._constraints))):
            return None
        other = copy.copy(self)
        other._compile(*self._split(with_data=False))
        return other

    def _compile(self, prior: Expr, likelihood: Expr) -> None:
        joint = self.joint
        blocked = without_gradient([prior, likelihood])
        real = [x for x in joint.values.values() if x.dtype.kind == "f"]
        smooth = [x for x in real if x not in blocked]
        rest = [x for x in real if x in blocked]
        rest += [x for x in joint.values.values() if x.dtype.kind != "f"]
        # A particle is a state in this order.
        self.order = np.concatenate([joint.layout[x.name].indices for x in smooth + rest])
        self.n_smooth, self.n_real = (int(sum(x.size for x in xs)) for xs in (smooth, real))
        gradients = [compile_density(x, smooth, rest, bool(smooth)) for x in (prior, likelihood)]
        # Without moves of single elements, few evaluations could do without the gradient.
        values = gradients
        if smooth and rest:
            values = [compile_density(x, smooth, rest, False) for x in (prior, likelihood)]
        self.functions: list[Function] = [*values, *gradients]

    def _split(self, with_data: bool) -> tuple[Expr, Expr]:
        drawn = [x for x in self.joint.parameters if x.leaf not in self._stand_ins]
        names = {name for x in drawn for name in (x.variable.name, x.leaf.name)}
        imputed = {x.variable.imputes.name for x in drawn if x.variable.imputes is not None}
        prior = [stand_in.logp(leaf) for leaf, stand_in in self._stand_ins.items()]
        own = {x.leaf: x for x in self.joint.parameters if x.gaps is None}
        likelihood = [
            -term
            for leaf, term in zip(self._stand_ins, prior, strict=True)
            if with_data or leaf in own
        ]
        corrections = {name for x in own.values() for name in (x.variable.name, x.leaf.name)}
        for term in self.joint.terms:
            if term.name in names or term.name in self._constraints:
                prior.append(term.logp)
            elif term.gaps is not None and term.name in imputed:
                flat, gaps = term.logp.reshape(-1), term.gaps
                prior.append(gaps.entries(flat))
                if with_data:
                    likelihood.append(ops.take(flat, as_expr(np.flatnonzero(~gaps.mask))))
            elif with_data or term.name in corrections:
                likelihood.append(term.logp)
        return total_of(prior), total_of(likelihood)

    def draw(self, rng: np.random.Generator, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Particles from the prior, and their log weights, which bounded priors make unequal."""
        states, weights = self._draw(rng, count)
        return np.ascontiguousarray(states[:, self.order]), weights

    def states(self, particles: np.ndarray) -> np.ndarray:
        """Particles in the model's own order."""
        return particles[..., np.argsort(self.order)]

    def _draw(
        self, rng: np.random.Generator, count: int, is_trial: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        values: dict[Expr, np.ndarray] = {}
        weights = np.zeros(count)
        for unknown in self.joint.parameters:
            leaf = unknown.leaf
            if leaf not in self._stand_ins:
                try:
                    values[leaf], weight = self._from_prior(unknown, rng, count, values, is_trial)
                    weights += weight
                    continue
                except (ValueError, NotImplementedError, OverflowError) as error:
                    if not is_trial or leaf.dtype.kind != "f":
                        raise SamplingError(
                            f"SMC starts from draws of the prior, and '{unknown.variable.name}' "
                            f"gives none: {error}."
                        ) from error
                    self._stand_in_for(unknown, error)
            values[leaf] = self._stand_ins[leaf].draw_batch(rng, count, {})
        return np.hstack([x.reshape(count, -1) for x in values.values()], dtype=float), weights

    def _from_prior(
        self,
        unknown: Parameter,
        rng: np.random.Generator,
        count: int,
        values: dict[Expr, np.ndarray],
        is_trial: bool,
    ) -> tuple[np.ndarray, np.ndarray | float]:
        reach = REACH["f" if unknown.leaf.dtype.kind == "f" else "i"]
        wide = [x.leaf for x in self.joint.parameters if x.leaf in self._stand_ins and x.transform]
        values = values | {
            leaf: values[leaf].clip(-reach, reach) for leaf in wide if leaf in values
        }
        joint, distribution, gaps = self.joint, unknown.distribution, unknown.gaps
        if distribution.takes_named_values:
            raise ValueError("a DensityDist need not be normalised")
        if getattr(distribution, "unscored", 0):
            raise ValueError("its first value is flat; give it an `init`")
        if gaps is not None and (distribution.event_ndim or hasattr(distribution, "init")):
            raise ValueError("its missing values are tied to observed ones")
        inputs = stabilise(joint.resolve(distribution.inputs))
        distribution, arguments = cut_loose(distribution, inputs)
        given: Values = {leaf: evaluate_one(x, values, (count,)) for leaf, x in arguments.items()}
        natural = distribution.draw_batch(rng, count, given, distribution.shape)
        # Wide hyperpriors make a few such draws, which matter little.
        if is_trial and priors.is_extreme(distribution, natural, 0.03 if given else 0.004):
            raise OverflowError("its draws pass the range of floats")
        is_tilted = given and gaps is None and may_weigh_parents(distribution)
        weights = log_mass_kept(distribution, rng, count, given) if is_tilted else 0.0
        natural = natural if gaps is None else natural.reshape(count, -1)[:, gaps.indices]
        natural = natural.reshape(count, *unknown.natural.shape)
        if unknown.transform is None:
            return natural, weights
        stub = Placeholder("natural", unknown.natural.shape, unknown.natural.dtype)
        (free,) = joint.resolve([unknown.transform.forward(stub)])
        return evaluate_one(free, {**values, stub: natural}, (count,)), weights

    def _stand_in_for(self, unknown: Parameter, reason: Exception) -> None:
        start = self.joint.layout.split(self.joint.start_state())[unknown.leaf.name]
        # Tails as heavy as these reach a posterior at any scale.
        width = 10.0 if unknown.transform is None else 2.0
        self._stand_ins[unknown.leaf] = Cauchy.dist(start, width)
        if not isinstance(reason, OverflowError):
            self._undrawable.add(unknown.leaf)
