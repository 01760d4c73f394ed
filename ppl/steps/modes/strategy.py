"""What to do once climbs have reached several tops: start in one, jump, relabel or temper."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from ppl.model import Joint
from ppl.native import single_threaded_blas
from ppl.steps.chain import Chain, Plan
from ppl.steps.hmc.nuts import NUTS
from ppl.steps.modes import naming, shapes, starts
from ppl.steps.modes.explore import MOST_GIVEN, Found
from ppl.steps.modes.images import mirrors, with_images
from ppl.steps.modes.jumps import ModalNUTS, Mode, weights_of
from ppl.steps.modes.labels import Labelling, find_labelling, swaps
from ppl.steps.modes.search import Search, Tops
from ppl.steps.modes.survey import SWITCH, Survey
from ppl.steps.protocol import StepMethod
from ppl.steps.switches.method import SwitchJumps
from ppl.steps.tempering.method import ParallelTempering
from ppl.structure.repair import listed, switchable

# The modes that are jumped between: fewer for many elements, as each has a dense factor.
FEWEST_MODES, MOST_MODES, FACTOR_VALUES = 8, 128, 10**6
# A search with the scales held says less of its tops' masses.
MOST_HELD, PLAUSIBLE_HELD = 8, 1e-17
# Of the heaviest mode's mass: a mode is measured above the first, and jumped to above the second.
PLAUSIBLE, NEGLIGIBLE = 1e-7, 2e-5
PILOT_TUNE, PILOT_DRAWS = 200, 400
LEAST_MIXING = 0.1  # the spectral gap of a short run's moves between modes
OFTEN = 20  # visits to a mode in such a run
# That run's parts, and the share of a variance that may lie between them.
MOST_STARTS, MOST_BETWEEN = 6, 0.3
UNTEMPERED = (
    "The posterior has modes that jumps mix poorly, and a continuous switch point rules out "
    "parallel tempering. Make it discrete, or compare with `pm.sample_smc`."
)


def choose_strategy(
    plan: Plan, found: Found, given: np.ndarray | None, rng: np.random.Generator
) -> Survey:
    """For a plan whose first step is the NUTS on whose density the tops were found."""
    with single_threaded_blas():
        return _choose(plan, found, given, rng)


def _choose(plan: Plan, found: Found, given: np.ndarray | None, rng: np.random.Generator) -> Survey:
    joint, (nuts, *rest), tops = plan.joint, plan.steps, found.tops
    assert isinstance(nuts, NUTS)
    free = Search(found.search.density, found.search.state)
    shown = [v for v in nuts.vars if joint.values[v.value_name] not in nuts.target(joint).draws]
    most = int(np.clip(FACTOR_VALUES // free.density.size**2, FEWEST_MODES, MOST_MODES))
    drawn = starts.from_prior(joint, rng, 32)
    points = np.vstack([tops.points[:32], drawn[:, free.density.indices]])
    # A continuous switch point is held in the search, and may hide a regime that is not symmetric.
    is_held = any(not v.is_discrete for x in rest if isinstance(x, SwitchJumps) for v in x.vars)
    elsewhere = [Search(free.density, state) for state in drawn if is_held]
    labelling = find_labelling(
        joint, nuts.vars, nuts.target(joint), free, points, tops.scales[0], elsewhere
    )
    relabel = functools.partial(labelling.apply, joint, nuts.vars) if labelling else lambda x: x
    if not labelling:
        flips = mirrors(joint, [joint.values[v.value_name] for v in nuts.vars])
        tops = with_images(found.search, tops, swaps(joint, nuts.vars) + flips, 3 * most // 2)
    is_symmetric = bool(labelling) or len(tops.hits) > len(found.tops.hits)
    # The highest are kept too: the tops of one long ridge could fill every place by mass.
    by_mass = np.argsort(np.argsort(-tops.heights - np.log(tops.scales).sum(axis=1), kind="stable"))
    ranks = np.minimum(by_mass, 3 * np.argsort(np.argsort(-tops.heights, kind="stable")) + 0.5)
    tops = tops.take(np.argsort(ranks, kind="stable")[: 3 * most // 2])
    if labelling:
        tops = _climbed(found.search, relabel(tops.points))
    modes, is_top, is_gaussian = shapes.laplace_modes(found.search, tops), True, True
    if found.search.held is not None:
        modes, is_top = modes[:MOST_HELD], False
    modes = _heavier_than(PLAUSIBLE if is_top else PLAUSIBLE_HELD, modes)
    if not modes:
        return Survey(plan.steps, "Found several local maxima, but could weigh none of them.")
    if len(modes) > 1:
        pilot = functools.partial(
            _pilot, Plan(joint, [nuts]) if rest else plan, free.state, relabel, rng
        )
        modes, is_gaussian = shapes.refine(free, modes, pilot, is_top, rng)
        modes = _heavier_than(NEGLIGIBLE, modes)
    all_modes, modes, left_out = modes, modes[:most], weights_of(modes)[most:].sum()

    # A chain that is made to start in a minor mode needs a way out of it.
    given = None if given is None else given[:, free.density.indices]
    traps = [] if given is None else _traps(found.search, modes, relabel(given))
    steps: list[StepMethod] = [nuts]
    if labelling or len(modes + traps) > 1:
        steps = [ModalNUTS(nuts, modes + traps, labelling)]
    # Rings round one centre are separate, though their summaries are not.
    heavy = _heavier_than(0.01, modes)[:MOST_STARTS] if not (is_gaussian or labelling) else []
    overlap = any(shapes.squared_gap(*pair) < 1 for pair in itertools.permutations(heavy, 2))
    is_tempered = left_out > 0.01 or overlap
    if len(modes) > 1 and not is_gaussian and not is_tempered:
        mixing, refused = _try(Plan(joint, steps), free.state, modes, rng)
        is_tempered = mixing < LEAST_MIXING or refused > 0.5
        if labelling and refused > 0.5:  # labels swap all the time, so the modes are not apart
            modes, traps, is_tempered = modes[:1], [], False
            steps = [ModalNUTS(nuts, modes, labelling)]
    warning = None
    if rest and isinstance(jumps := rest[-1], SwitchJumps):
        if isinstance(steps[0], ModalNUTS):
            steps[0].follows = True
        if labelling:
            rest[-1] = jumps.holding([name for part in labelling.parts for name in part.names])
        # A ladder's replicas need a density that stays as it is between draws.
        if is_tempered and not all(v.is_discrete for v in jumps.vars):
            is_tempered, warning = False, UNTEMPERED
    if is_tempered:
        is_rewritten = bool(labelling) or len(shown) < len(nuts.vars)
        steps.insert(0, ParallelTempering.beside(nuts, *shapes.envelope(all_modes), is_rewritten))

    weights, own = (
        weights_of(modes + traps),
        np.isin(free.density.indices, joint.layout.indices(shown)),
    )
    centres = np.array([mode.centre[own] for mode in modes + traps])
    places = naming.places(joint, shown, centres)
    sentences = []
    if labelling:
        sentences.append(_labelling_line(joint, nuts, labelling))
    if len(modes) > 1:
        how = "parallel tempering and jumps" if is_tempered else "jumps"
        count = f"at least {len(all_modes)}" if left_out > 0.01 else len(modes)
        factors = [mode.factor[own] for mode in modes]
        named = naming.named(joint, shown, weights[: len(modes)], centres, factors)
        sentences.append(f"Found {count} modes, and chains move between them by {how}: {named}")
    elif not labelling:
        sentences.append(f"Of {found.n_tops} local maxima, one mode has nearly all the mass")
    line = switchable(". ".join(sentences), SWITCH)
    if not found.is_complete and not is_tempered and _is_chance(found, modes, is_symmetric):
        warning = (
            f"The search for modes met {found.n_tops} local maxima, and was still finding "
            "new ones when it ended, so a mode that matters may be missing. Narrow the priors, or "
            "compare with `pm.sample_smc`."
        )
    return Survey([*steps, *rest], line, modes + traps, weights.tolist(), places, warning, overlap)


def _heavier_than(share: float, modes: list[Mode]) -> list[Mode]:
    masses = np.array([mode.log_mass for mode in modes])
    least = masses[np.isfinite(masses)].max(initial=-np.inf) + np.log(share)
    return [mode for mode in modes if least <= mode.log_mass < np.inf]


def _climbed(search: Search, points: np.ndarray) -> Tops:
    """The distinct tops that these points lead to."""
    fresh = Search(search.density, search.state, search.held)
    return fresh.climb(points, 2000 * len(points))


def _is_chance(found: Found, modes: list[Mode], is_symmetric: bool) -> bool:
    """Whether so few climbs reached the highest tops that another like them may have had none."""
    hits = found.tops.hits[found.tops.heights > found.tops.heights[0] - 5]
    if len(modes) == 1 < len(hits) and not is_symmetric:
        return False  # NUTS has passed between the highest, so they are points on one ridge
    hits = hits.sum(keepdims=True) if is_symmetric else hits[: len(modes)]
    # Slow climbs are few, so every count is small. Tops that most of them reach are not rare.
    is_usual = hits.min() > 1 and 2 * hits.sum() > found.arrivals
    return bool(hits.mean() < 3 and not is_usual)


def _traps(search: Search, modes: list[Mode], points: np.ndarray) -> list[Mode]:
    tops = _climbed(search, np.unique(points, axis=0)[:MOST_GIVEN])
    return [
        own
        for own in shapes.laplace_modes(search, tops)
        if not any(shapes.squared_gap(mode, own) < 4 for mode in modes)
    ]


def _run(
    plan: Plan, state: np.ndarray, homes: Sequence[np.ndarray], rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The first step's values and all statistics, in a short run with a part from each home."""
    state, indices = state.copy(), plan.joint.layout.indices(plan.steps[0].vars)
    state[indices], count = homes[0], max(PILOT_DRAWS // len(homes), PILOT_DRAWS // 4)
    chain = Chain(plan, state, np.random.SeedSequence(int(rng.integers(2**63))), PILOT_TUNE)
    states, stats = (np.empty((len(homes), count, n)) for n in (state.size, plan.n_stats))
    chain.advance(PILOT_TUNE)
    for part, home in enumerate(homes):
        if part:
            chain.position[indices], chain.transitions[0].state["follows"] = home, 1
        chain.advance(count, states[part], stats[part])
    return states[..., indices], stats


def _pilot(
    plan: Plan, state: np.ndarray, relabel: Any, rng: np.random.Generator, start: np.ndarray
) -> np.ndarray:
    return relabel(_run(plan, state, [start], rng)[0][0])


def _try(
    plan: Plan, state: np.ndarray, modes: list[Mode], rng: np.random.Generator
) -> tuple[float, float]:
    """How well a short run with jumps mixes the modes, and the share of NUTS's moves refused."""
    heavy = modes[: min(MOST_STARTS, np.count_nonzero(weights_of(modes) >= 0.01) or 1)]
    draws, rows = _run(plan, state, [mode.home for mode in heavy], rng)
    (stats,) = plan.split_stats(rows)
    visited, refused, count = stats["mode"], stats["left_mode"].mean(), len(modes)
    # Modes whose summaries overlap, as rings do, seem to mix when they do not.
    for x in (draws, abs(draws - np.median(draws, axis=(0, 1)))):
        if (x.mean(axis=1).var(axis=0) > MOST_BETWEEN * x.var(axis=(0, 1))).any():
            return 0.0, refused
    pairs = np.bincount(np.ravel(visited[:, 1:] * count + visited[:, :-1]), minlength=count**2)
    moves = (pairs.reshape(count, count) + pairs.reshape(count, count).T) / 2
    visits = moves.sum(axis=1)
    if ((visits == 0) & (PILOT_DRAWS * weights_of(modes) >= OFTEN)).any():
        return 0.0, refused
    # A stay or two in a rare mode says little, so each is credited with a few ideal moves.
    moves += 2 * np.outer(visits > 0, visits > 0) / np.count_nonzero(visits)
    roots = np.sqrt(moves.sum(axis=1)).clip(1e-9)
    return 1 - np.linalg.eigvalsh(moves / np.outer(roots, roots))[-2], refused


def _labelling_line(joint: Joint, nuts: NUTS, labelling: Labelling) -> str:
    names = [joint.layout[name].natural_name for part in labelling.parts for name in part.names]
    indices = joint.layout.indices(nuts.vars)
    order = " < ".join(joint.layout.label(int(indices[i])) for i in labelling.key)
    return f"The labels of {listed(names)} are exchangeable, so all draws have {order}"
