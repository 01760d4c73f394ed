"""Whether `SplitHMC` pays, and with how many steps: a trial run decides."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Iterator

import numpy as np

from ppl.common.threads import thread_count
from ppl.compiler.team import spare_cores
from ppl.model import Density, Joint
from ppl.native import single_threaded_blas
from ppl.steps.chain import Chain, Plan
from ppl.steps.hmc.nuts import NUTS
from ppl.steps.modes.screen import Landscape, landscape, moving_nodes
from ppl.steps.split.fit import Fit
from ppl.steps.split.gaussian import Gaussian
from ppl.steps.split.method import SETTLING_DRAWS, SplitHMC
from ppl.steps.split.screen import SWITCH
from ppl.structure.repair import Decision, NoStructure, switchable

STEPS = 1, 2, 3, 4, 6  # for a draw. With more, NUTS would do as well
TRIAL_DRAWS, HOPELESS_AFTER = 60, 15
LEAST_ACCEPTANCE = 0.7
FINER_SHARES = 0.02, 0.3  # the least and the most; between them, half the share that is refused
# This many standard deviations out, a tail must fall at least as that power of the distance.
TAIL, TAIL_POWER = 6.0, 4.5
MOST_SQUARE = 4.0  # the mean square of an element of `u` in the trial
MOST_STARTS, RETURN_STEPS, SAME_PLACE = 4, 40, 2.0


@contextlib.contextmanager
def planning(cores: int | None) -> Iterator[None]:
    """Before chains run, the other cores share each pass. Results are the same without them."""
    spare = thread_count(cores, calls_python=False) - 1
    with single_threaded_blas(), np.errstate(all="ignore"), spare_cores(spare):
        yield


def choose_split(
    joint: Joint, nuts: NUTS, backend: str, cores: int | None
) -> tuple[SplitHMC | None, Decision]:
    """The step to take the place of `nuts`, if it pays. The streams are fixed, so the result
    follows the model."""
    # Without jitter all groups are alike, and a climb would go up the neck of their funnel.
    (start,) = joint.start_states([None], [np.random.default_rng(0)], nuts.vars)
    try:
        with planning(cores):
            step = split_from(start, joint, nuts, backend)
    except NoStructure as reason:
        return None, Decision(f"Did not use split HMC: {reason}.", is_used=False)
    passes = "one pass" if step.steps == 1 else f"{step.steps} passes"
    done = f"The posterior is near a Gaussian, so split HMC samples it in about {passes}"
    return step, Decision(switchable(f"{done} over the data for each draw", SWITCH))


def split_from(start: np.ndarray, joint: Joint, nuts: NUTS, backend: str) -> SplitHMC:
    """The step for the mode that the state `start` leads to, or `NoStructure` with the reason."""
    fit = Fit(nuts.density(joint, backend), start)
    try:
        gaussian = fit.run([joint.values[v.value_name].shape for v in nuts.vars])
        _require_light_tails(joint, fit, gaussian)
        return _best_of_trials(joint, nuts, gaussian, backend)
    except np.linalg.LinAlgError:
        raise NoStructure("the curvature is singular") from None


def _require_light_tails(joint: Joint, fit: Fit, gaussian: Gaussian) -> None:
    """A short trial would miss a heavy tail, in which turns of a fixed length only diffuse."""
    for element in gaussian.border:
        far = np.append(np.zeros(gaussian.members.size), gaussian.directions[:, element])
        far *= TAIL / np.linalg.norm(far)
        sides = [(u, fit.at(gaussian, u)) for u in (far, -far)]
        if any(out[0] > -np.inf and -u @ out[1:] < TAIL_POWER for u, out in sides):
            label = joint.layout.label(int(fit.density.indices[element]))
            raise NoStructure(f"{label} has a heavy tail")


def _best_of_trials(joint: Joint, nuts: NUTS, gaussian: Gaussian, backend: str) -> SplitHMC:
    best, most = None, 0.0
    for steps in STEPS:
        if most >= 1 / steps:
            break
        acceptance = _trial(Plan(joint, [SplitHMC(nuts, gaussian, steps, 0.0)], backend))
        share = float(np.clip((1 - acceptance) / 2, *FINER_SHARES))
        # Effective draws for a gradient, if those that are accepted are independent.
        worth = acceptance / (2 - acceptance) / (steps * (1 + 2 * share))
        if acceptance >= LEAST_ACCEPTANCE and worth > most:
            best, most = SplitHMC(nuts, gaussian, steps, share), worth
    if best is None:
        raise NoStructure("the posterior is too far from a Gaussian")
    return best


def _trial(plan: Plan) -> float:
    """The mean acceptance of a short run, or 0 if it diverges or strays from the Gaussian."""
    (step,), state = plan.steps, plan.joint.start_state().copy()
    assert isinstance(step, SplitHMC)
    gaussian, indices = step.gaussian, plan.prepared[0].density.indices
    noise = np.random.default_rng(0).standard_normal(indices.size)
    state[indices] = gaussian.point(noise)
    chain = Chain(plan, state, np.random.SeedSequence(0), SETTLING_DRAWS)
    chain.advance(SETTLING_DRAWS)
    states, rows = (np.empty((TRIAL_DRAWS, n)) for n in (state.size, plan.n_stats))
    squares, acceptance = np.zeros(indices.size), 0.0
    for draw in range(TRIAL_DRAWS):
        chain.advance(1, states[draw : draw + 1], rows[draw : draw + 1])
        squares += chain.transitions[0].state["u"] ** 2
        (stats,) = plan.split_stats(rows[: draw + 1])
        acceptance = float(stats["mean_tree_accept"].mean())
        if stats["diverging"][-1] or (draw >= HOPELESS_AFTER and acceptance < LEAST_ACCEPTANCE / 2):
            return 0.0
    return acceptance if squares.max() < MOST_SQUARE * TRIAL_DRAWS else 0.0


def starts_agree(plan: Plan, states: np.ndarray) -> bool:
    """Whether climbs from the chains' starts all lead to the Gaussian of the plan's first step.

    Its chains start there, so R-hat could not show another mode as it does for NUTS.
    """
    step, density = plan.steps[0], plan.prepared[0].density
    assert isinstance(step, SplitHMC)
    kind = landscape(plan.joint, moving_nodes(step.target(plan.joint).logps))
    if kind in (Landscape.CONCAVE, Landscape.LINEAR):
        return True
    distinct = np.unique(states, axis=0)[:MOST_STARTS]
    return all(_leads_to(step.gaussian, density, state) for state in distinct)


def _leads_to(gaussian: Gaussian, density: Density, state: np.ndarray) -> bool:
    fit = Fit(density, state)
    there = dataclasses.replace(gaussian, centre=fit.climbed(state)[0])
    end = there.point(fit.ascend(there, RETURN_STEPS))
    return bool(np.abs(gaussian.whiten(end)).max() < SAME_PLACE)
