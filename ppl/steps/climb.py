"""L-BFGS from poor initial values, for callers outside a chain."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ppl.model import Density
from ppl.native import Library
from ppl.native.struct import Borrowed, Struct
from ppl.steps import state as layout
from ppl.steps.protocol import Transition
from ppl.steps.state import CHAIN, FAILED

CLIMB = Library("ppl.steps.climb_kernel")


class Climbed(NamedTuple):
    state: np.ndarray
    scale: np.ndarray  # each element's conditional standard deviation there, roughly
    was_far: bool  # whether the start, or a scale of 1, was too far off to begin from
    gradients: int


def climb_work(size: int) -> Borrowed:
    return Borrowed(np.zeros((layout.ROWS, size + 1)))


def climb(density: Density, state: np.ndarray, limit: int = layout.MOST_GRADIENTS) -> Climbed:
    """Climb towards the mass of `density` for about `limit` gradients; with 0, only measure."""
    work = climb_work(density.size)
    work.array[layout.BEST_X, :-1] = state[density.indices]
    chain = Struct(CHAIN, position=state, size=state.size, stop=1)
    own = Transition(0, layout.CLIMB, density, climb_limit=limit, climb_work=work)
    if CLIMB.function("climb")(chain.address, own.state.address) == FAILED:
        own.raise_pending()
    moved = state.copy()
    moved[density.indices] = work.array[layout.BEST_X, :-1]
    scale = work.array[layout.BEST_SCALE, :-1].copy()
    return Climbed(moved, scale, bool(own.state["was_far"]), own.state["gradients"])
