"""What `sample` does about modes: look for them, and choose the steps and starts to suit."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ppl.graph import Expr, Placeholder, calls_python, toposort
from ppl.graph.ops.series import sum_series
from ppl.model import Density
from ppl.native import single_threaded_blas
from ppl.steps.chain import Plan
from ppl.steps.hmc.nuts import NUTS
from ppl.steps.modes import naming
from ppl.steps.modes.explore import Found, explore
from ppl.steps.modes.images import mirrors, with_images
from ppl.steps.modes.screen import Landscape, landscape, moving_nodes
from ppl.steps.protocol import StepMethod
from ppl.structure.repair import NoStructure, switchable
from ppl.structure.switches import few_summed_out

if TYPE_CHECKING:
    from ppl.steps.modes.jumps import Mode

MOST_ELEMENTS = 500
SWITCH = "find_modes"
MOST_IMAGES = 8  # of a lone top
MOST_LINEAR = 50  # elements of a generalised linear model that is searched
SAME_MODE = 5.0  # standard deviations


@dataclasses.dataclass(frozen=True, eq=False)
class Survey:
    """The outcome of the search, in a `line`, and the `steps` to sample with.

    Chains start in the `modes`, if there are any. `weights` and `places` describe them to the user.
    """

    steps: Sequence[StepMethod]
    line: str
    modes: Sequence[Mode] = ()
    weights: Sequence[float] = ()
    places: Sequence[dict[str, Any]] = ()
    warning: str | None = None
    overlap: bool = False  # whether the modes' summaries fail to tell a draw's mode
    has_searched: bool = True

    def starts(self, plan: Plan, states: np.ndarray, numbers: Sequence[int]) -> np.ndarray:
        """The states of the chains with these numbers, spread over the heavier modes.

        So R-hat shows it if the chains then fail to move between the modes.
        """
        if not self.modes:
            return states
        count = max(1, sum(weight >= 0.02 for weight in self.weights))
        states, indices = states.copy(), plan.joint.layout.indices(self.steps[0].vars)
        states[:, indices] = [self.modes[number % count].home for number in numbers]
        return states

    def report(self, visits: np.ndarray | None = None) -> list[dict[str, Any]]:
        """`trace.report.modes`. The weights are shares of `visits`, each draw's mode, if given."""
        weights: Any = self.weights
        if visits is not None and visits.size and not self.overlap:
            weights = np.bincount(visits.ravel(), minlength=len(weights))[: len(weights)]
            weights = weights / visits.size
        return [{"weight": float(w), "at": at} for w, at in zip(weights, self.places, strict=True)]


def survey(
    plan: Plan, given: np.ndarray | None = None, is_warm: bool = False, progressbar: bool = False
) -> Survey:
    """Look for the modes of the density that the plan's first step, an assigned NUTS, samples.

    `given` are the states that the user has chosen for the chains to start from; `is_warm` if an
    earlier run ended there. The search has a seed of its own, so the plan follows the model.
    """
    joint, nuts = plan.joint, plan.steps[0]

    def skipped(reason: str) -> Survey:
        line = f"Did not search for modes: {reason}."
        return Survey(plan.steps, line, warning=_unheeded(nuts), has_searched=False)

    if hasattr(nuts, "hyperparameter_modes"):
        return _of_hyperparameters(plan, nuts)
    if not isinstance(nuts, NUTS) or nuts.scaling is not None:
        return skipped("that needs NUTS, with a mass matrix that is not fixed")
    target, density = nuts.target(joint), plan.prepared[0].density
    if density.size > MOST_ELEMENTS:
        return skipped(f"there are over {MOST_ELEMENTS} continuous parameters")
    nodes = moving_nodes(target.logps)
    moved = _switches(plan) | {v.value_name for v in nuts.vars}
    if others := [
        x.name for x in nodes if x.size and isinstance(x, Placeholder) and x.name not in moved
    ]:
        return skipped(f"NUTS does not sample '{joint.layout[others[0]].natural_name}'")
    if plan.backend == "autograd" or calls_python(target.logps):
        return skipped("the density calls Python, which might fail far from the start")
    kind = landscape(joint, nodes)
    if kind is Landscape.CONCAVE:
        return skipped("the density is log-concave, so it has only one")
    if kind is Landscape.LINEAR and (target.centred or density.size > MOST_LINEAR):
        return skipped("the model is a generalised linear one")
    rng = np.random.default_rng(0)
    found = _search(plan, nuts, kind, given, rng, progressbar)
    if found.n_tops < 2 or not len(found.tops.hits):
        return Survey(plan.steps, f"Found no second mode from {found.climbs} starting points.")
    from ppl.steps.modes.strategy import choose_strategy

    with np.errstate(all="ignore"):
        is_split = hasattr(nuts, "gaussian")
        plain = Plan(joint, [nuts.nuts, *plan.steps[1:]]) if is_split else plan  # type: ignore[attr-defined]
        chosen = choose_strategy(plain, found, None if is_warm else given, rng)
        if is_split or (nuts.has_many_rows and kind is Landscape.PERIODIC):
            return _with_split(plan, plain.steps[0], chosen)
        return chosen


def _search(
    plan: Plan,
    nuts: NUTS,
    kind: Landscape,
    given: np.ndarray | None,
    rng: np.random.Generator,
    progressbar: bool,
) -> Found:
    joint, target, density = plan.joint, nuts.target(plan.joint), plan.prepared[0].density
    inputs = [joint.values[v.value_name] for v in nuts.vars]
    held = [name for name in sorted(_switches(plan)) if joint.values[name] not in target.draws]

    def search(density: Density, logps: Sequence[Expr]) -> Found:
        found = explore(joint, target, density, moving_nodes(logps), kind, given, rng, held)
        if found.n_tops == 1 and kind is not Landscape.LINEAR:
            tops = with_images(found.search, found.tops, mirrors(joint, inputs), MOST_IMAGES)
            found = found._replace(tops=tops, n_tops=len(tops.hits))
        return found

    drawn = {x.leaf.name for x in joint.parameters if x.leaf in target.draws and x.gaps is None}
    if drawn and drawn <= _switches(plan) and not few_summed_out(target):
        # Their own jumps reach the tops that switches make, of which a vector has very many.
        # A few are not held, as an indicator that starts at 0 hides the modes of its term.
        found = search(joint.density(nuts.vars), [term.logp for term in joint.terms])
        if found.n_tops < 2:
            return found
    has_windows = bool(drawn) and any(x.op is sum_series for x in toposort(target.logps))
    if not has_windows and kind is not Landscape.PERIODIC:
        return search(density, target.logps)
    from ppl.steps.modes.stand_ins import StandIns

    stand_ins = StandIns(joint, target, inputs, density, search)
    return stand_ins.with_rough_sums() if has_windows else stand_ins.on_subsets(rng, progressbar)


def _switches(plan: Plan) -> set[str]:
    """The leaves that `SwitchJumps` moves."""
    return {name for step in plan.steps for name in getattr(step, "switches", ())}


def _with_split(plan: Plan, nuts: StepMethod, found: Survey) -> Survey:
    """Split HMC follows one Gaussian, so it needs one mode that matters, and a fit at that one."""
    from ppl.steps.split.choice import split_from
    from ppl.steps.split.method import SplitHMC

    assert isinstance(nuts, NUTS)
    step = plan.steps[0]
    if found.steps[0] is nuts and len(found.modes) == 1:
        centre, start = found.modes[0].centre, plan.joint.start_state()
        start[plan.prepared[0].density.indices] = centre

        def is_there(step: StepMethod) -> bool:
            return (
                isinstance(step, SplitHMC) and abs(step.gaussian.whiten(centre)).max() < SAME_MODE
            )

        if is_there(step):
            return dataclasses.replace(found, steps=plan.steps)
        with contextlib.suppress(NoStructure), single_threaded_blas():
            if is_there(split := split_from(start, plan.joint, nuts, plan.backend)):
                line = f"{found.line} Split HMC suits that mode, so it samples in place of NUTS."
                return dataclasses.replace(found, steps=[split, *plan.steps[1:]], line=line)
    is_replaced = step is not nuts
    line = found.line + " So NUTS samples, not split HMC." * is_replaced
    return dataclasses.replace(found, line=line)


def _of_hyperparameters(plan: Plan, step: Any) -> Survey:
    """The step for a latent block has made its own search, and proposes from every mode."""
    modes = sorted(step.hyperparameter_modes, key=lambda mode: -mode.mass)
    if len(modes) < 2:
        return Survey(plan.steps, "Found no second mode of the hyperparameters.")
    masses, centres, factors = map(np.array, zip(*modes, strict=True))
    joint, weights, names = plan.joint, masses / masses.sum(), step.hyperparameter_names
    named = naming.named(joint, names, weights, centres, list(factors))
    line = f"Found {len(modes)} modes, and chains move between them by jumps: {named}"
    line = switchable(line, SWITCH)
    return Survey(plan.steps, line, (), weights.tolist(), naming.places(joint, names, centres))


def _unheeded(step: StepMethod) -> str | None:
    """A warning, if fitting a latent block has shown modes that NUTS gets no help with."""
    laplace = getattr(getattr(step, "recipe", None), "laplace", None)
    if laplace is None or len(laplace.modes) < 2 or laplace.modes[1].mass < 0.01:
        return None
    return (
        "The hyperparameters have several modes, and NUTS may stay in one of them. If they are "
        "mirror images, fix a sign or an order. Otherwise leave out any setting of NUTS, such as "
        "target_accept, or compare with `pm.sample_smc`."
    )
