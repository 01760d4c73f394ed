"""`evidence`: the marginal likelihood, from the draws of a fit."""

from __future__ import annotations

import dataclasses
import logging
import math
from typing import Any, NamedTuple

import numpy as np

from ppl.common.seeds import RandomSeed, generator
from ppl.compiler import compile_density, compile_function
from ppl.compiler.batches import evaluate_rows
from ppl.distributions import DensityDist, Distribution, Flat, HalfFlat, Normal
from ppl.distributions.families.lost_mass import may_weigh_parents
from ppl.distributions.transforms import Circular
from ppl.graph import Expr, Placeholder, calls_python, ops
from ppl.inference.jobs import why_useless
from ppl.inference.planner import plan_steps
from ppl.inference.sampling import sample
from ppl.inference.scoring.bridge import log_integral
from ppl.inference.variants import Variant, as_fitted, free_names, joint_of, states_of
from ppl.model import Joint, Model
from ppl.model.joint.terms import Parameter, Term
from ppl.native import single_threaded_blas
from ppl.smc import priors
from ppl.steps.chain import Plan
from ppl.steps.latent.laplace import fit_laplace
from ppl.steps.modes.survey import survey
from ppl.structure.latent.block import find_block
from ppl.structure.latent.conditional import Conditional, latent_model
from ppl.structure.latent.repair import MOST_HYPERPARAMETERS
from ppl.structure.recipe import Recipe
from ppl.structure.repair import NoStructure, Target, total
from ppl.trace import Trace

log = logging.getLogger("ppl")

FEWEST_DRAWS = 100
# An error cannot show how far off an estimate is that rests on a few draws.
DOUBTFUL_ERROR, WORST_ERROR = 0.15, 0.5
_REPAIRS = frozenset(["marginalize", "collapse"])
_DEAREST_BLOCK = 1000  # in evaluations of the plain density


class Evidence(NamedTuple):
    """The log marginal likelihood, and its Monte Carlo standard error."""

    log_marginal_likelihood: float
    error: float

    def _repr_html_(self) -> str:
        digits = min(max(2, 1 - math.floor(math.log10(self.error or 1e-9))), 6)
        value, error = (f"{x:.{digits}f}" for x in self)
        return f"<p>Log marginal likelihood: <b>{value}</b> ± {error}</p>"


def evidence(
    trace: Any,
    *,
    model: Model | None = None,
    random_seed: RandomSeed = None,
    progressbar: bool = True,
) -> Evidence:
    """The log marginal likelihood of a fitted model and its error, by bridge sampling.

    The difference between two models is their log Bayes factor. Improper priors are refused. A
    prior that is cut off, ordered or the user's own is sampled too, to normalise it. Potentials
    count as likelihood, but for those that only rule values out.

    >>> log_evidence, error = pm.evidence(trace)
    """
    model, contents = as_fitted(trace, model)
    joint, rng = joint_of(model, contents), generator(random_seed, "evidence")
    unchecked = [x for x in joint.parameters if x.gaps is None and _may_not_integrate_to_one(x)]
    improper = (x for x in unchecked if priors.is_improper(joint, x, joint.start_state()))
    cause = priors.flat_cause(joint) or next(
        (priors.improper(x.variable.name) for x in improper), 0
    )
    if cause:
        raise ValueError(f"The model has no marginal likelihood: {cause}.")
    if isinstance(trace, Trace) and len(trace) >= FEWEST_DRAWS and (fault := why_useless(trace)):
        raise ValueError(f"The evidence needs a fit that has converged, but {fault}.")
    value, error = _integral(model, joint, states_of(trace, joint), rng)
    if unchecked or priors.constraints_of(joint):
        prior = _prior_of(joint)
        settings: dict[str, Any] = {"random_seed": rng, "progressbar": progressbar}
        draws = sample(2000, model=Variant.of(model, prior), trace=free_names(prior), **settings)
        if fault := why_useless(draws):
            raise ValueError(f"The prior must be sampled to normalise it, but {fault}.")
        mass, doubt = _integral(model, prior, states_of(draws, prior), rng)
        value, error = value - mass, math.hypot(error, doubt)
    if error > DOUBTFUL_ERROR:
        log.warning("The evidence is rough, with an error of %.2f or more: take more draws.", error)
    return Evidence(float(value), float(error))


def _may_not_integrate_to_one(unknown: Parameter) -> bool:
    return _is_doubtful(unknown.distribution) or getattr(unknown.transform, "sorts", False)


def _is_doubtful(prior: Distribution) -> bool:
    """Of it, or of a part such as a mixture's component."""
    held = [y for x in vars(prior).values() for y in (x if isinstance(x, list | tuple) else [x])]
    is_own = not type(prior).__module__.startswith("ppl.")
    if is_own or isinstance(prior, DensityDist | Flat | HalfFlat) or may_weigh_parents(prior):
        return True
    return any(_is_doubtful(x) for x in held if isinstance(x, Distribution))


def _in_one_turn(joint: Joint, states: np.ndarray) -> tuple[Joint, np.ndarray]:
    """Samplers let an angle go round several times, and each turn would count."""
    states, limits = states.copy(), {}
    for x in joint.parameters:
        if isinstance(x.transform, Circular):
            angles = states[..., joint.layout[x.leaf.name].slice]
            centre = np.angle(np.exp(1j * angles).mean(axis=(0, 1)))
            angles[...] = (angles - centre + math.pi) % (2 * math.pi) + centre - math.pi
            is_near = abs(x.leaf - centre.reshape(x.leaf.shape)) <= math.pi
            limits[x.leaf.name] = Term(x.leaf.name, "jacobian", ops.guard(is_near, 0.0))
    return joint.with_terms(
        [limits.get(x.name, x) for x in joint.terms]
    ) if limits else joint, states


def _prior_of(joint: Joint) -> Joint:
    """Without the data. Their gaps get a stand-in that integrates to one."""
    kept = priors.constraints_of(joint)
    gaps = {x.leaf.name: x.leaf for x in joint.parameters if x.gaps is not None}
    terms = [x for x in joint.terms if x.kind in ("prior", "jacobian") or x.name in kept]
    terms = [term for term in terms if term.name not in gaps]
    starts = joint.layout.split(joint.start_state())
    for name, leaf in gaps.items():
        is_real = leaf.dtype.kind == "f"
        logp = Normal.dist(0, 1).logp(leaf) if is_real else ops.guard(leaf == starts[name], 0.0)
        terms.append(Term(name, "potential", logp))
    return joint.with_terms(terms)


def _integral(
    model: Model, joint: Joint, states: np.ndarray, rng: np.random.Generator
) -> tuple[float, float]:
    """What can be summed or integrated out exactly is, and the bridge does the rest."""
    if states.shape[0] * states.shape[1] < FEWEST_DRAWS:
        raise ValueError(
            f"The evidence needs {FEWEST_DRAWS} draws at least, and thousands to be good."
        )
    joint, states = _in_one_turn(joint, states)
    real = frozenset(x.name for x in joint.layout if not x.is_discrete)
    target = Recipe(real, _REPAIRS).target(joint)
    inputs = [x for x in joint.values.values() if x not in target.draws and x.size]
    if discrete := [x.name for x in inputs if x.name not in real]:
        raise ValueError(
            f"Bridge sampling needs continuous variables, and '{discrete[0]}' cannot be summed "
            "out. pm.sample_smc estimates the evidence of such a model."
        )
    batch, logp = states.shape[:2], total(target.logps)
    points = np.concatenate(states)[:, joint.layout.indices([x.name for x in inputs])]
    if len(stuck := np.flatnonzero(~(points.std(axis=0) > 0))):
        label = joint.layout.label(joint.layout.indices([x.name for x in inputs])[stuck[0]])
        raise ValueError(f"The draws of {label} do not vary or are not finite.")
    with single_threaded_blas():
        key, points = _in_one_labelling(model, joint, target, points)
        if not key and (found := _standardised(joint, target, inputs, points)):
            logp, inputs, points = found
        function = compile_density(logp, inputs, gradient=False)
        if not points.shape[1]:
            return float(function(())[0]), 0.0

        def density(x: np.ndarray) -> np.ndarray:
            in_order = (np.diff(x[:, key], axis=1) >= 0).all(axis=1)
            return np.where(in_order, evaluate_rows(function, x)[:, 0], -np.inf)

        value, error = log_integral(density, points.reshape(*batch, -1), rng)
    if not error < WORST_ERROR:
        raise ValueError(
            "The posterior is too far from a normal distribution for bridge sampling with so few "
            "draws, or they are not this model's. Take many more, or use pm.sample_smc."
        )
    return value + math.lgamma(len(key) + 1), error


def _in_one_labelling(
    model: Model, joint: Joint, target: Target, points: np.ndarray
) -> tuple[list[int], np.ndarray]:
    """The elements that order a mixture's labels, if they are exchangeable, and the draws so.

    Chains visit one of the equal modes, or a few, so one is measured and counted for all.
    """
    if not points.shape[1] or calls_python(target.logps):
        return [], points
    steps = plan_steps(Variant.of(model, joint), None, _REPAIRS | {"reparameterize"}).steps
    step = survey(Plan(joint, steps[:1])).steps[-1]
    if (labelling := getattr(step, "_labelling", None)) is None:
        return [], points
    return list(labelling.key), labelling.apply(joint, step.vars, points)


def _standardised(
    joint: Joint, target: Target, inputs: list[Placeholder], points: np.ndarray
) -> tuple[Expr, list[Placeholder], np.ndarray] | None:
    """The density, its leaves and the draws, with Gaussian effects integrated out or whitened.

    No normal proposal fits the funnel that they make with their scale.
    """
    if not inputs or calls_python(target.logps):
        return None
    block = find_block(joint, target)
    if not block.structured or block.n_hyperparameters > MOST_HYPERPARAMETERS:
        return None
    try:
        latent = latent_model(dataclasses.replace(target, block=block))
        laplace, _ = fit_laplace(joint, latent, joint.start_state(), _DEAREST_BLOCK, False)
    except NoStructure:
        return None
    conditional, leaves = Conditional(latent, laplace.sites), list(block.hyperparameters)
    outputs: list[Expr] = list(leaves)
    if latent.is_exact:
        logp = conditional.laplace() + 0.5 * block.size * math.log(2 * math.pi)
    else:
        leaves.append(Placeholder("u", (block.size,)))
        logp, outputs = conditional.logp(leaves[-1]), [*outputs, conditional.u()]
    moved = evaluate_rows(compile_function(inputs, outputs), points) if outputs else points[:, :0]
    return (logp, leaves, moved) if np.isfinite(moved).all() else None
