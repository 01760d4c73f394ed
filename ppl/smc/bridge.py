"""A model's density as two factors: one that can be drawn from, and the rest."""

from __future__ import annotations

import logging

import numpy as np

from ppl.compiler import Function, compile_density
from ppl.distributions import Cauchy, Distribution, Flat, Normal
from ppl.graph import (
    Expr,
    Placeholder,
    as_expr,
    constant_value,
    leaves,
    ops,
    stabilise,
    without_gradient,
)
from ppl.model import Joint, SamplingError
from ppl.model.batches import evaluate_draws
from ppl.model.terms import Unknown

log = logging.getLogger("ppl")

TRIAL_DRAWS = 20


class Bridge:
    """The `prior` and the `likelihood` of a model, compiled over the elements of a particle.

    A variable that cannot be drawn, such as a Flat one, starts from a wide stand-in. Its own term
    over the stand-in's then counts as likelihood, so that the product is still the model's density.
    """

    def __init__(self, joint: Joint) -> None:
        self.joint = joint
        joint.start_states([])  # refuses what no sampler can move
        self._stand_ins: dict[Placeholder, Distribution] = {}
        self._draw(np.random.default_rng(0), TRIAL_DRAWS, is_trial=True)
        prior, likelihood = self._split()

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

    def _split(self) -> tuple[Expr, Expr]:
        drawn = [x for x in self.joint.unknowns if x.leaf not in self._stand_ins]
        names = {name for x in drawn for name in (x.variable.name, x.leaf.name)}
        imputed = {x.variable.imputes.name for x in drawn if x.variable.imputes is not None}
        prior = [stand_in.logp(leaf) for leaf, stand_in in self._stand_ins.items()]
        likelihood = [-term for term in prior]
        for term in self.joint.terms:
            if term.gaps is not None and term.name in imputed:
                flat, gaps = term.logp.reshape(-1), term.gaps
                prior.append(gaps.entries(flat))
                likelihood.append(ops.take(flat, as_expr(np.flatnonzero(~gaps.mask))))
            else:
                (prior if term.name in names else likelihood).append(term.logp)
        return _total(prior), _total(likelihood)

    def draw(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Particles from the prior."""
        return np.ascontiguousarray(self._draw(rng, count)[:, self.order])

    def states(self, particles: np.ndarray) -> np.ndarray:
        """Particles in the model's own order."""
        return particles[..., np.argsort(self.order)]

    def _draw(self, rng: np.random.Generator, count: int, is_trial: bool = False) -> np.ndarray:
        values: dict[Expr, np.ndarray] = {}
        for unknown in self.joint.unknowns:
            leaf = unknown.leaf
            if leaf not in self._stand_ins:
                try:
                    values[leaf] = self._from_prior(unknown, rng, count, values)
                    continue
                except (ValueError, NotImplementedError) as error:
                    if not is_trial or leaf.dtype.kind != "f":
                        raise SamplingError(
                            f"SMC starts from draws of the prior, and '{unknown.variable.name}' "
                            f"gives none: {error}."
                        ) from error
                    self._stand_in_for(unknown, error)
            values[leaf] = self._stand_ins[leaf].draw_batch(rng, count, {})
        return np.hstack([x.reshape(count, -1) for x in values.values()], dtype=float)

    def _from_prior(
        self, unknown: Unknown, rng: np.random.Generator, count: int, values: dict[Expr, np.ndarray]
    ) -> np.ndarray:
        joint, distribution, gaps = self.joint, unknown.distribution, unknown.gaps
        if distribution.takes_named_values:
            raise ValueError("a DensityDist need not be normalised")
        if isinstance(getattr(distribution, "init", None), Flat):
            raise ValueError("its first value is flat; give it an `init`")
        if gaps is not None and (distribution.event_ndim or hasattr(distribution, "init")):
            raise ValueError("its missing values are tied to observed ones")
        inputs = distribution.inputs
        parameters = dict(zip(inputs, stabilise(joint.resolve(inputs)), strict=True))
        # Named as the user named them, since a `random` method looks them up in its point.
        given: dict[Expr, np.ndarray] = {}
        for old, new in parameters.items():
            if constant_value(new) is None:
                stub = Placeholder(getattr(old, "name", "parameter"), new.shape, new.dtype)
                parameters[old], given[stub] = stub, _evaluated(new, values, count)
        natural = distribution.substitute(parameters).draw_batch(
            rng, count, given, distribution.shape
        )
        natural = natural if gaps is None else natural.reshape(count, -1)[:, gaps.indices]
        natural = natural.reshape(count, *unknown.natural.shape)
        if unknown.transform is None:
            return natural
        stub = Placeholder("natural", unknown.natural.shape, unknown.natural.dtype)
        (free,) = joint.resolve([unknown.transform.forward(stub)])
        return _evaluated(free, {**values, stub: natural}, count)

    def _stand_in_for(self, unknown: Unknown, reason: Exception) -> None:
        start = self.joint.layout.split(self.joint.start_state())[unknown.leaf.name]
        # A transform is mostly exponential, and would overflow on heavy tails.
        wide = Cauchy.dist(start, 10.0) if unknown.transform is None else Normal.dist(start, 3.0)
        self._stand_ins[unknown.leaf] = wide
        log.warning(
            "'%s' cannot be drawn from its prior (%s), so SMC starts it from a wide stand-in. "
            "The marginal likelihood serves for Bayes factors only if that prior integrates to 1.",
            unknown.variable.name,
            str(reason).partition(". ")[0],
        )


def _evaluated(output: Expr, values: dict[Expr, np.ndarray], count: int) -> np.ndarray:
    needed = {leaf: values[leaf] for leaf in leaves([output])}
    return evaluate_draws({"output": output}, needed, (count,))["output"]


def _total(terms: list[Expr]) -> Expr:
    return sum((term.sum() for term in terms), as_expr(0.0))
