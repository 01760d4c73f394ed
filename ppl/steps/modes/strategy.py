"""What to do once climbs have reached several tops: start in one, jump, relabel or temper."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from ppl.model import Joint
from ppl.model.joint.layout import element_label
from ppl.native import single_threaded_blas
from ppl.steps.chain import Chain, Plan
from ppl.steps.hmc.nuts import NUTS
from ppl.steps.modes import shapes
from ppl.steps.modes.explore import Found
from ppl.steps.modes.jumps import ModalNUTS, Mode, weights_of
from ppl.steps.modes.labels import Labelling, find_labelling
from ppl.steps.modes.screen import has_mixture
from ppl.steps.modes.search import Search, Tops
from ppl.steps.modes.survey import Survey
from ppl.steps.protocol import StepMethod
from ppl.steps.tempering.method import ParallelTempering

MOST_MODES = 48
MOST_MEASURED = 200  # tops whose Hessian is taken
MOST_HELD = 8  # tops of a search with the scales held, whose masses say little
# Of the heaviest mode's mass: a mode is measured above the first, and jumped to above the second.
PLAUSIBLE, NEGLIGIBLE = 1e-7, 2e-5
PILOT_TUNE, PILOT_DRAWS = 200, 400
LEAST_MIXING = 0.1  # changes of mode, as a share of those between independent draws
MOST_NAMED = 4
_OFF = "find_modes=False turns this off"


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
    labelling = None
    if has_mixture(joint) or any(x.dtype.kind != "f" for x in nuts.target(joint).draws):
        labelling = find_labelling(joint, nuts.vars, free, tops.points[0], tops.scales[0])
    relabel = functools.partial(labelling.apply, joint, nuts.vars) if labelling else lambda x: x
    rough = tops.heights + np.log(tops.scales).sum(axis=1)
    tops = tops.take(np.argsort(-rough, kind="stable")[:MOST_MEASURED])
    if labelling:
        tops = _climbed(found.search, relabel(tops.points))
    modes = shapes.laplace_modes(found.search, tops)
    modes = _heavier_than(PLAUSIBLE, modes) if found.search.held is None else modes[:MOST_HELD]
    left_out = weights_of(modes)[MOST_MODES:].sum()
    all_modes, modes, is_gaussian = modes, modes[:MOST_MODES], True
    if len(modes) > 1:
        pilot = functools.partial(_pilot, plan, free.state, relabel, rng)
        modes, is_gaussian = shapes.refine(free, modes, pilot, found.search.held is None, rng)
        modes = _heavier_than(NEGLIGIBLE, modes)

    # A chain that is made to start in a minor mode needs a way out of it.
    given = None if given is None else given[:, free.density.indices]
    traps = [] if given is None else _traps(found.search, modes, relabel(given))
    steps: list[StepMethod] = [nuts]
    if labelling or len(modes + traps) > 1:
        steps = [ModalNUTS(nuts, modes + traps, labelling)]
    is_tempered = left_out > 0.01
    if len(modes) > 1 and not is_gaussian and not is_tempered:
        mixing, refused = _try(Plan(joint, steps), free.state, modes, rng)
        is_tempered = mixing < LEAST_MIXING or refused > 0.5
        if labelling and refused > 0.5:  # labels swap all the time, so the modes are not apart
            modes, traps, is_tempered = modes[:1], [], False
            steps = [ModalNUTS(nuts, modes, labelling)]
    if is_tempered:
        steps.insert(0, ParallelTempering.beside(nuts, *shapes.envelope(all_modes)))

    weights, places = weights_of(modes + traps), _places(joint, nuts, free.state, modes + traps)
    sentences = []
    if labelling:
        sentences.append(_labelling_line(joint, nuts, labelling))
    if len(modes) > 1:
        how = "parallel tempering and jumps" if is_tempered else "jumps"
        count = len(all_modes) if left_out > 0.01 else len(modes)
        named = _named(joint, nuts, modes, places)
        sentences.append(f"Found {count} modes, and chains move between them by {how}: {named}")
    elif len(tops.hits) > 1:
        sentences.append(f"Of {len(tops.hits)} local maxima, one mode has nearly all the mass")
    line = f"{'. '.join(sentences) or 'Found one mode'} ({_OFF})."
    warning = None
    if not found.is_complete and not is_tempered and _is_chance(tops, modes) and not labelling:
        warning = (
            f"The search for modes met {len(found.tops.hits)} local maxima, and was still finding "
            "new ones when it ended, so a mode that matters may be missing. Narrow the priors, or "
            "compare with `pm.sample_smc`."
        )
    return Survey([*steps, *rest], line, modes + traps, weights.tolist(), places, warning)


def _heavier_than(share: float, modes: list[Mode]) -> list[Mode]:
    return [mode for mode in modes if mode.log_mass >= modes[0].log_mass + np.log(share)]


def _climbed(search: Search, points: np.ndarray) -> Tops:
    """The distinct tops that these points lead to."""
    fresh = Search(search.density, search.state, search.held)
    return fresh.climb(points, 2000 * len(points))


def _is_chance(tops: Tops, modes: list[Mode]) -> bool:
    """Whether so few climbs reached the highest tops that another like them may have had none."""
    return bool(tops.hits[np.argsort(-tops.heights)[: len(modes)]].mean() < 3)


def _traps(search: Search, modes: list[Mode], starts: np.ndarray) -> list[Mode]:
    tops = _climbed(search, starts)
    return [
        own
        for own in shapes.laplace_modes(search, tops)
        if not any(
            np.mean(np.linalg.solve(mode.factor, own.centre - mode.centre) ** 2) < 4
            for mode in modes
        )
    ]


def _run(
    plan: Plan, state: np.ndarray, start: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The first step's values and all statistics, in a short run."""
    state, indices = state.copy(), plan.joint.layout.indices(plan.steps[0].vars)
    state[indices] = start
    chain = Chain(plan, state, np.random.SeedSequence(int(rng.integers(2**63))), PILOT_TUNE)
    states, stats = np.empty((PILOT_DRAWS, state.size)), np.empty((PILOT_DRAWS, plan.n_stats))
    chain.advance(PILOT_TUNE)
    chain.advance(PILOT_DRAWS, states, stats)
    return states[:, indices], stats


def _pilot(
    plan: Plan, state: np.ndarray, relabel: Any, rng: np.random.Generator, start: np.ndarray
) -> np.ndarray:
    return relabel(_run(plan, state, start, rng)[0])


def _try(
    plan: Plan, state: np.ndarray, modes: list[Mode], rng: np.random.Generator
) -> tuple[float, float]:
    """How well a short run with jumps changes mode, and the share of NUTS's moves refused."""
    (stats,) = plan.split_stats(_run(plan, state, modes[0].home, rng)[1])
    expected = PILOT_DRAWS * (1 - (weights_of(modes) ** 2).sum())
    changes = np.count_nonzero(np.diff(stats["mode"]))
    return (changes + 1) / (expected + 1), stats["left_mode"].mean()


def _places(joint: Joint, nuts: NUTS, state: np.ndarray, modes: list[Mode]) -> list[dict[str, Any]]:
    """The variables at the centre of each mode, on their own scales."""
    states = np.tile(state, (len(modes), 1))
    states[:, joint.layout.indices(nuts.vars)] = [mode.centre for mode in modes]
    values = joint.expand(states, [v.name for v in nuts.vars])
    return [{name: x[i].tolist() for name, x in values.items()} for i in range(len(modes))]


def _named(joint: Joint, nuts: NUTS, modes: list[Mode], places: Sequence[dict[str, Any]]) -> str:
    """The heaviest modes by the one element that tells them apart best: '62% at x = 1.3, ...'."""
    weights = weights_of(modes)
    shown = max(2, min(MOST_NAMED, int(np.sum(weights >= 0.005))))
    centres = np.array([mode.centre for mode in modes[:shown]])
    widths = np.array([np.linalg.norm(mode.factor, axis=1) for mode in modes[:shown]])
    element = int(np.argmax(centres.std(axis=0) / widths.mean(axis=0)))
    slots = [slot for slot in joint.layout.select(nuts.vars) for _ in range(slot.size)]
    slot = slots[element]
    values = [np.asarray(place[slot.natural_name]) for place in places[:shown]]
    index = element - slots.index(slot)
    if values[0].shape != slot.shape:
        index = int(np.std(values, axis=0).argmax())
    label = element_label(slot.natural_name, values[0].shape, index)
    parts = [
        f"{'under 1%' if w < 0.005 else f'about {w:.0%}'} at {label} = {x.flat[index]:.4g}"
        for w, x in zip(weights, values, strict=False)
    ]
    return ", ".join(parts) + f" and {len(modes) - shown} more" * (len(modes) > shown)


def _labelling_line(joint: Joint, nuts: NUTS, labelling: Labelling) -> str:
    names = [joint.layout[name].natural_name for part in labelling.parts for name in part.names]
    indices = joint.layout.indices(nuts.vars)
    order = " < ".join(joint.layout.label(int(indices[i])) for i in labelling.key)
    return f"The labels of {', '.join(names)} are exchangeable, so all draws have {order}"
