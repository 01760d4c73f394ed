"""What `sample` does about modes: look for them, and choose the steps and starts to suit."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ppl.compiler import compile_density
from ppl.graph import Placeholder, calls_python
from ppl.graph.ops.series import sum_series
from ppl.model import Density, Joint
from ppl.steps.chain import Plan
from ppl.steps.hmc.nuts import NUTS
from ppl.steps.modes import naming
from ppl.steps.modes.explore import Found, explore
from ppl.steps.modes.images import mirrors, with_images
from ppl.steps.modes.screen import Landscape, landscape, moving_nodes
from ppl.steps.protocol import StepMethod

if TYPE_CHECKING:
    from ppl.steps.modes.jumps import Mode

MOST_ELEMENTS = 500
OFF = "find_modes=False turns this off"
MOST_IMAGES = 8  # of a lone top
WIDENING = 8  # of the counts' windows, from one search to the next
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


def survey(plan: Plan, given: np.ndarray | None = None, is_warm: bool = False) -> Survey:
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
        return skipped("that needs NUTS with a metric that it learns")
    target, density = nuts.target(joint), plan.prepared[0].density
    if density.size > MOST_ELEMENTS:
        return skipped(f"there are over {MOST_ELEMENTS} continuous elements")
    nodes = moving_nodes(target.logps)
    moved = {v.value_name for v in nuts.vars}
    if others := [
        x.name for x in nodes if x.size and isinstance(x, Placeholder) and x.name not in moved
    ]:
        return skipped(f"NUTS does not sample {joint.layout[others[0]].natural_name}")
    if plan.backend == "autograd" or calls_python(target.logps):
        return skipped("the density calls Python, which might fail far from the start")
    kind = landscape(joint, nodes)
    if kind is Landscape.CONCAVE:
        return skipped("the density is log-concave, so it has one")
    if kind is Landscape.LINEAR and (target.centred or density.size > MOST_LINEAR):
        return skipped("the model is a generalised linear one")
    rng = np.random.default_rng(0)
    has_windows = any(node.op is sum_series for node in nodes)
    for tried in _with_wider_windows(joint, nuts, density) if has_windows else [density]:
        found = explore(joint, target, tried, nodes, kind, given, rng)
        if not (has_windows and _is_walled_in(found)):
            break
    if len(found.tops.hits) == 1 and kind is not Landscape.LINEAR:
        moves = mirrors(joint, [joint.values[v.value_name] for v in nuts.vars])
        found = found._replace(tops=with_images(found.search, found.tops, moves, MOST_IMAGES))
    if len(found.tops.hits) < 2:
        return Survey(plan.steps, f"Found no second mode in {found.search.climbs} climbs.")
    from ppl.steps.modes.strategy import choose_strategy

    with np.errstate(all="ignore"):
        if not hasattr(nuts, "gaussian"):
            return choose_strategy(plan, found, None if is_warm else given, rng)
        plain = Plan(joint, [nuts.nuts, *plan.steps[1:]])  # type: ignore[attr-defined]
        return _beside_gaussian(
            plan, choose_strategy(plain, found, None if is_warm else given, rng)
        )


def _beside_gaussian(plan: Plan, found: Survey) -> Survey:
    """A step that follows one Gaussian stays only if that lies in the one mode that matters."""
    step: Any = plan.steps[0]
    is_alone = found.steps[0] is step.nuts and len(found.modes) == 1
    if is_alone and np.abs(step.gaussian.whiten(found.modes[0].centre)).max() < SAME_MODE:
        return dataclasses.replace(found, steps=plan.steps)
    return dataclasses.replace(found, line=f"{found.line} So NUTS samples, not split HMC.")


def _with_wider_windows(joint: Joint, nuts: NUTS, density: Density) -> Iterator[Density]:
    """Far from the posterior a count's window may have millions of terms, so climbs are fenced."""
    from ppl.structure.windows import narrowed

    inputs = [joint.values[v.value_name] for v in nuts.vars]
    whole = nuts.target(joint).logp(inputs)
    for rounds in itertools.count():
        (logp,) = narrowed([whole], joint, WIDENING**rounds)
        if logp is whole:
            break
        function = compile_density(logp, inputs, list(joint.values.values()))
        yield dataclasses.replace(density, function=function)
    yield density


def _is_walled_in(found: Found) -> bool:
    """Whether no climb got anywhere, or one was still rising where the density ends."""
    points, scales = found.tops.points, found.tops.scales
    if not len(points):
        return True
    slopes = found.search.evaluate(points)[1] * scales
    return not np.isfinite(found.search.evaluate(points + scales * slopes.clip(-1, 1))[0]).all()


def _of_hyperparameters(plan: Plan, step: Any) -> Survey:
    """The step for a latent block has made its own search, and proposes from every mode."""
    modes = sorted(step.hyperparameter_modes, key=lambda mode: -mode.mass)
    if len(modes) < 2:
        return Survey(plan.steps, "Found no second mode of the hyperparameters.")
    masses, centres, factors = map(np.array, zip(*modes, strict=True))
    joint, weights, names = plan.joint, masses / masses.sum(), step.hyperparameter_names
    named = naming.named(joint, names, weights, centres, list(factors))
    line = f"Found {len(modes)} modes, and chains move between them by jumps: {named} ({OFF})."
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
