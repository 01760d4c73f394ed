"""`sbc`: simulation-based calibration (Talts, Betancourt, Simpson, Vehtari and Gelman, 2018)."""

from __future__ import annotations

import dataclasses
import logging
from collections.abc import Mapping
from typing import Any

import numpy as np

from ppl.common.arguments import whole_number
from ppl.common.seeds import RandomSeed, branch, fit_seeds, generator
from ppl.graph import Expr, Placeholder, leaves, own_constant
from ppl.inference.jobs import (
    Done,
    Fit,
    Job,
    hold_warnings,
    refit_arguments,
    run_unseen,
    why_useless,
)
from ppl.inference.predictive import sample_prior_predictive
from ppl.inference.variants import Variant, free_names, states_of
from ppl.model import Joint, Model, ObservedVariable, Snapshot, modelcontext
from ppl.model.joint.joint import FrozenModel
from ppl.model.joint.resolver import Resolver
from ppl.runner.reuse import Experience
from ppl.stats.calibration import Calibration
from ppl.stats.chains import plain_ess
from ppl.structure.repair import total
from ppl.trace.selection import choose_names

log = logging.getLogger("ppl")

FEWEST_SIMULATIONS = 20
MOST_ELEMENTS = 12  # of a variable, evenly spaced
MOST_RANKED = 200  # draws of a fit
LOG_LIKELIHOOD = "log-likelihood"


def sbc(
    model: Model | None = None,
    simulations: int = 200,
    *,
    var_names: Any = None,
    simulate_from: Model | None = None,
    ignore_potentials: Any = None,
    random_seed: RandomSeed = None,
    progressbar: bool = True,
    executor: Any = None,
    **sample_arguments: Any,
) -> Calibration:
    """Check that fits recover the parameters that their data were simulated from.

    Each simulation draws parameters from the prior and data given them, fits those data, and
    ranks the true values among the draws. If the model's density agrees with its draws, and the
    sampler is right, the ranks are uniform. The result has `passed`, a `verdict` and a `plot()`.

    The free variables are ranked, or those in `var_names`, and so is the log-likelihood, which
    catches a fit that ignores its data. `simulate_from` is another model with the same names, to
    take as the truth. `ignore_potentials` is as in `sample_prior_predictive`. `sample_arguments`
    go to each fit, which by default has two chains of 500 draws.

    >>> pm.sbc(model, random_seed=1).passed
    """
    model = modelcontext(model)
    count = whole_number("simulations", simulations, least=FEWEST_SIMULATIONS)
    arguments = refit_arguments("sbc", sample_arguments, draws=500, tune=500, chains=2)
    free = [x.name for x in model.free_variables() if x.imputes is None]
    observed = [x.name for x in model.observed_RVs]
    if not free or not observed:
        raise ValueError("sbc needs a model with free variables and observed ones.")
    for x in model.observed_RVs:
        is_data = isinstance(x.observations, Expr)
        if not is_data or any(isinstance(y, Placeholder) for y in leaves([x.observations])):
            raise ValueError(f"'{x.name}' does not observe one array that sbc could replace.")
    ranked = choose_names(free, var_names, None, True)
    source = model if simulate_from is None else modelcontext(simulate_from)
    if absent := [name for name in [*ranked, *observed] if name not in source]:
        raise ValueError(f"simulate_from has no variable '{absent[0]}'.")
    rng, names = generator(random_seed, "calibration"), [x for x in free + observed if x in source]
    truths = sample_prior_predictive(count, source, names, rng, ignore_potentials=ignore_potentials)
    for name, shape in ({x: model.joint().naturals[x].shape for x in free}).items():
        if name in truths and truths[name].shape[1:] != shape:
            raise ValueError(f"'{name}' has another shape in simulate_from than in the model.")
    seeds = fit_seeds(rng, count)
    tasks = [{i: ({name: truths[name][i] for name in names}, seeds[i])} for i in range(count)]
    ranks, errors = run_unseen(_Simulation(model, ranked, arguments), tasks, executor, progressbar)
    failed = {i: str(x).rstrip(".") for i, x in errors.items()}
    if not ranks:
        raise ValueError(f"All {count} fits failed. For the first, {failed[0]}.") from errors[0]
    result = Calibration(ranks, failed)
    if failed or not result.passed:
        log.warning("%s", result.verdict)
    return result


@dataclasses.dataclass(frozen=True, eq=False)
class _Simulated(FrozenModel):
    """Its observed variables are copies with other data. Expressions still name the originals."""

    originals: Mapping[Expr, Expr]

    def resolver(self) -> Resolver:
        resolve = super().resolver()
        for variable, data in self.originals.items():
            resolve.bind(variable, data)
        return resolve


def _observing(model: Model, data: Mapping[str, np.ndarray]) -> Joint:
    """The model with these observations, which have no gaps."""
    old, variables, originals = model.contents(), [], dict[Expr, Expr]()
    for x in old.variables:
        if isinstance(x, ObservedVariable):
            copy = ObservedVariable(x.name, x.distribution, x.shape, x.dtype)
            originals[x] = own_constant(np.array(data[x.name], x.dtype))
            vars(copy).update(vars(x), observations=originals[x], missing=None)
            variables.append(copy)
        elif getattr(x, "imputes", None) is None:
            variables.append(x)  # type: ignore[arg-type]
    recorded = [x for x in old.recorded if x.name in {y.name for y in variables}]
    contents = _Simulated(variables, old.potentials, recorded, old.data, old.coords, originals)
    return Joint(contents, Snapshot(contents, model.dims))


class _Simulation(Job):
    unit = "simulations"

    def __init__(self, model: Model, names: list[str], arguments: dict[str, Any]) -> None:
        super().__init__(arguments)
        self.model, self.names = model, names

    def run(
        self, index: int, given: Any, earlier: Experience, follows: bool
    ) -> tuple[Done, Experience]:
        truth, seed = given
        messages, joint = hold_warnings(), _observing(self.model, truth)
        fit = self.fit(Variant.of(self.model, joint), seed, earlier, trace=free_names(joint))
        if fault := why_useless(fit.trace):
            raise ValueError(fault)
        rng = np.random.default_rng(branch(seed, 2**31))
        quantities = self._quantities(joint, fit, truth)
        ranks = {label: _rank(*pair, rng) for label, pair in quantities.items()}
        return Done(ranks, messages), fit.reuse.code()

    def _quantities(
        self, joint: Joint, fit: Fit, truth: Mapping[str, np.ndarray]
    ) -> dict[str, tuple[float, np.ndarray]]:
        """By label, the true value and the draws `(chains, draws)`."""
        found, names = {}, self.names
        is_whole = all(name in truth for name in joint.naturals)
        state = joint.state({name: truth[name] for name in joint.naturals}) if is_whole else None
        step = fit.reuse.run.plan.steps[0]
        if state is not None and (labelling := getattr(step, "_labelling", None)):
            # The draws are in one order of a mixture's labels, which the truth must take too.
            moved, places = state.copy(), joint.layout.indices(step.vars)
            moved[places] = labelling.apply(joint, step.vars, state[None, places])[0]
            truth, names = (
                joint.point(moved),
                [x for x in names if x in {v.name for v in step.vars}],
            )
        for name in names:
            draws = fit.trace.group("posterior")[name]
            for i in np.linspace(0, draws.size - 1, min(draws.size, MOST_ELEMENTS)).astype(int):
                found[draws.label(i)] = np.ravel(truth[name])[i], draws.elements(i)
        if state is not None and np.isfinite(state).all():
            states = states_of(fit.trace, joint, MOST_RANKED)
            terms = [joint.stable_terms[x.name] for x in joint.terms if x.kind == "likelihood"]
            sums = joint.evaluate_states(total(terms), np.vstack([state, *states]))
            found[LOG_LIKELIHOOD] = sums[0], sums[1:].reshape(len(states), -1)
        return found


def _rank(truth: float, draws: np.ndarray, rng: np.random.Generator) -> float:
    """Uniform on (0, 1) if the truth is one more draw. The draws are thinned to be independent."""
    with np.errstate(all="ignore"):
        effective = np.nan_to_num(plain_ess(draws[None].astype(float))[0], nan=MOST_RANKED)
    count = int(np.clip(effective / 2, 1, min(MOST_RANKED, draws.size)))
    some = draws.ravel()[np.linspace(0, draws.size - 1, count).astype(int)]
    is_tied = np.isclose(some, truth, rtol=1e-14, atol=0)  # also a correlation's diagonal
    below = np.sum((some < truth) & ~is_tied)
    return float(below + rng.random() * (1 + is_tied.sum())) / (count + 1)
