"""Diagnostics of a variational approximation against the posterior.

Markov chains that start from draws of the posterior keep its distribution. So short chains are run
from draws of the approximation, and their quantiles are compared with its own.
"""

from __future__ import annotations

import dataclasses
import math

import numpy as np

from ppl.graph import constant_value, toposort
from ppl.model import Joint
from ppl.model.joint.layout import element_label
from ppl.variational.elbo_optimiser import ElboOptimiser
from ppl.variational.optimizers import NATURAL
from ppl.variational.target import Target, shifts, whitened

FEWEST_CHAINS, MOST_CHAINS = 4, 128
LEAPFROGS, WARM_UP, KEPT = 6, 8, 12  # steps in a trajectory, and trajectories
CHEAP = 3e8  # elements of the graph, over all evaluations, that any check may cost
TARGET_ACCEPT = 0.75
SPREAD, SHIFT = 1.25, 0.3  # the factor, and the standard deviations, allowed beyond chance
QUANTILES, NORMAL_QUANTILE = (0.1, 0.5, 0.9), 1.2816
RESTARTS, RESTART_ITERATIONS = 4, 40


@np.errstate(all="ignore")
def faults_of(
    joint: Joint, target: Target, mean: np.ndarray, scale: np.ndarray, evaluations: float
) -> list[str]:
    """Warnings about the approximation, from at most `evaluations` of the whole `target`."""
    rng = np.random.default_rng(0)
    nodes = toposort(term.logp for term in joint.terms)
    cost = sum(node.size for node in nodes if constant_value(node) is None)
    evaluations = min(max(evaluations, CHEAP / max(cost, 1)), 1e8 / len(mean))
    chains = int(np.clip(evaluations / (LEAPFROGS * (WARM_UP + KEPT)), FEWEST_CHAINS, MOST_CHAINS))
    target = dataclasses.replace(target, is_forgiving=True)
    draws, step = _chains(target, mean, scale, chains, rng)
    if fault := _worst_marginal(joint, mean, scale, draws, 4 * chains, rng):
        return [fault]
    if step < 0.02 * len(mean) ** -0.25:
        return ["in some direction it is far wider than the posterior"]
    if chains > 8 * FEWEST_CHAINS and (index := _other_mode(target, mean, scale, rng)) is not None:
        return [f"it misses another mode of '{joint.layout.label(index)}'"]
    return []


def _chains(
    target: Target, mean: np.ndarray, scale: np.ndarray, chains: int, rng: np.random.Generator
) -> tuple[np.ndarray, float]:
    """The states of Hamiltonian chains after their warm-up, and their last step size."""
    x = mean + shifts(rng.standard_normal((chains, len(mean))), scale)
    out, step, kept = target.evaluate(x), 0.8 * len(mean) ** -0.25, []
    out[~np.isfinite(out).all(axis=1)] = [-np.inf, *np.zeros(len(mean))]
    for trajectory in range(WARM_UP + KEPT):
        steps = step * rng.uniform(0.3, 1.3, (chains, 1))
        momentum, moved, new = rng.standard_normal(x.shape), x, out
        energy = 0.5 * (momentum**2).sum(axis=1) - out[:, 0]
        momentum += 0.5 * steps * whitened(out[:, 1:], scale)
        for leap in range(LEAPFROGS, 0, -1):
            moved = moved + shifts(steps * momentum, scale)
            moved = np.where(np.isfinite(moved), moved, x)  # users' functions get numbers
            new = target.evaluate(moved)
            momentum += (steps if leap > 1 else 0.5 * steps) * whitened(new[:, 1:], scale)
        rise = 0.5 * (momentum**2).sum(axis=1) - new[:, 0] - energy
        accepted = (rise < rng.standard_exponential(chains)) & np.isfinite(new[:, 0])
        x, out = np.where(accepted[:, None], moved, x), np.where(accepted[:, None], new, out)
        step *= math.exp(1.2 * (accepted.mean() - TARGET_ACCEPT))
        if trajectory >= WARM_UP:
            kept.append(x)
    return np.concatenate(kept), step


def _worst_marginal(
    joint: Joint,
    mean: np.ndarray,
    scale: np.ndarray,
    draws: np.ndarray,
    effective: int,
    rng: np.random.Generator,
) -> str | None:
    """A variable counts as off if it is so on both scales: only one of them may suit quantiles."""
    chance = math.sqrt(2 * math.log(50 * len(mean)) / effective)
    sd = scale if scale.ndim == 1 else np.linalg.norm(scale, axis=1)
    own = mean + np.outer([-NORMAL_QUANTILE, 0, NORMAL_QUANTILE], sd)
    free = _errors(own, np.quantile(draws, QUANTILES, axis=0), chance)
    slots = [slot for slot in joint.layout if free[0][slot.slice].max(initial=0) > 1]
    if not slots:
        return None
    both = np.stack([mean + shifts(rng.standard_normal(draws.shape), scale), draws])
    for slot in sorted(slots, key=lambda slot: -free[0][slot.slice].max()):
        natural = joint.evaluate_states(joint.naturals[slot.natural_name], both)
        quantiles = np.quantile(natural.reshape(2, len(draws), -1), QUANTILES, axis=1)
        excess, ratio, shift = _errors(quantiles[:, 0], quantiles[:, 1], chance)
        if excess[i := int(excess.argmax())] > 1:
            label = element_label(slot.natural_name, natural.shape[2:], i)
            if shift[i] > abs(math.log(max(ratio[i], 1e-300))):
                return f"'{label}' is off centre by {shift[i]:.2g} standard deviations or more"
            factor = f"{max(ratio[i], 1 / ratio[i]):.2g} times or more"
            return f"'{label}' is too {'narrow' if ratio[i] > 1 else 'wide'}, {factor}"
    return None


def _errors(own: np.ndarray, true: np.ndarray, chance: float) -> tuple[np.ndarray, ...]:
    """From quantiles: the worse error over its allowance, the ratio of widths, and the shift."""
    width = true[2] - true[0]
    ratio = np.nan_to_num(width / (own[2] - own[0]), nan=1.0)
    shift = np.nan_to_num(abs(true[1] - own[1]) * 2 * NORMAL_QUANTILE / width)
    spread = abs(np.log(ratio)) / (math.log(SPREAD) + 0.9 * chance)
    return np.maximum(spread, shift / (SHIFT + 1.25 * chance)), ratio, shift


def _other_mode(
    target: Target, mean: np.ndarray, scale: np.ndarray, rng: np.random.Generator
) -> int | None:
    """The element that differs most in another mode of similar mass, if one is found."""
    sd = scale if scale.ndim == 1 else np.linalg.norm(scale, axis=1)

    def searched(start: np.ndarray) -> np.ndarray:
        ascent = ElboOptimiser(target, start, sd, NATURAL, rng)
        ascent.search(RESTART_ITERATIONS, lambda loss: True)
        return np.array(ascent.result())

    noise = target.mirrored(rng, 32)[0]

    def bound(centre: np.ndarray, width: np.ndarray) -> float:
        return target.evaluate(centre + width * noise)[:, 0].mean() + np.log(width).sum()

    own = None
    jitter = rng.uniform(-2, 2, (RESTARTS // 2, len(mean)))
    for start in [2 * target.given - mean, *(target.given + np.vstack([jitter, -jitter]))]:
        heights = target.evaluate(mean + np.linspace(0, 1, 17)[:, None] * (start - mean))[:, 0]
        if (np.diff(heights, 2) <= 0).all():  # concave all the way, so on this mode's slope
            continue
        other, width = searched(start)
        gap = other - mean
        gap = np.where(target.is_angle, (gap + math.pi) % (2 * math.pi) - math.pi, gap)
        if not abs(gap / sd).max() > 4:
            continue
        heights = target.evaluate(mean + np.linspace(0, 1, 9)[:, None] * gap)[:, 0]
        if heights.min() < min(heights[0], heights[-1]) - 2:
            own = bound(*searched(mean)) if own is None else own
            if bound(other, width) > own - 2.5:
                return int(abs(gap / sd).argmax())
    return None
