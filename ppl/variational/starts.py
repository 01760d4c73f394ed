"""Initial values of chains from a short ADVI fit: what `init="advi"` does."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np

from ppl.common.arguments import whole_number
from ppl.common.seeds import branch
from ppl.graph import without_gradient
from ppl.model import Model
from ppl.model.joint.points import Point
from ppl.variational.elbo_optimiser import ElboOptimiser
from ppl.variational.optimizers import NATURAL
from ppl.variational.target import whole_target

log = logging.getLogger("ppl")

ENOUGH = 1000  # iterations; warm-up does the rest
SEED_BRANCH = 7


def advi_starts(
    model: Model,
    starts: Sequence[Point | None],
    seeds: Sequence[Any],
    n_init: int | None = None,
    backend: str = "native",
) -> list[Any]:
    """For each chain, a draw of a mean-field fit of at most `n_init` iterations from its start.

    Discrete variables keep their starts, and so does a chain whose draw is impossible.
    """
    joint = model.joint()
    moved = joint.layout.indices([slot for slot in joint.layout if not slot.is_discrete])
    n = ENOUGH if n_init is None else min(whole_number("n_init", n_init), ENOUGH)
    blocked = without_gradient([term.logp for term in joint.terms])
    if not len(moved) or any(x in blocked for x in joint.values.values() if x.dtype.kind == "f"):
        log.warning("init asks for ADVI, but the model has no gradient; the usual start is taken.")
        return list(starts)
    fits: dict[int, tuple[np.ndarray, np.ndarray]] = {}
    points = []
    for start, state, seed in zip(starts, joint.start_states(starts), seeds, strict=True):
        rng = np.random.default_rng(branch(seed, SEED_BRANCH))
        if id(start) not in fits:
            scale = np.full(len(moved), 0.5)
            mean = state[moved] + 0.01 * rng.standard_normal(len(moved))
            ascent = ElboOptimiser(whole_target(joint, state, backend), mean, scale, NATURAL, rng)
            ascent.search(n // 4, lambda loss: True)
            ascent.plan(n - n // 4)
            ascent.iterate(np.empty(n - n // 4))
            fits[id(start)] = ascent.result()
        drawn = state.copy()
        drawn[moved] = rng.normal(*fits[id(start)])
        points.append(joint.layout.split(drawn if joint.is_finite(drawn) else state))
    return points
