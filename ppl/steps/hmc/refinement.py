"""Splitting a leapfrog step where the posterior is too sharply curved for it.

One step size suits the bulk of a posterior. Where the curvature is much higher, trajectories
diverge, so a chain seldom gets in and then cannot get out. Here such a step is taken again as 2,
4 or 8 smaller ones, the fewest that keep the energy. The posterior stays invariant if the way
back would be split alike, and otherwise the trajectory ends, as in Bou-Rabee, Carpenter, Kleppe
and Liu's within-orbit adaptive leapfrog.
"""

from __future__ import annotations

import math

from ppl.native.kernel import Doubles, Record, inlined, kernel
from ppl.steps.hmc.integrator import leapfrog, point_at
from ppl.steps.hmc.state import ENERGY
from ppl.steps.state import OK

TOLERANCE = 2.5  # of the change in energy over one step
MOST_PARTS = 8


@inlined
def keeps_energy(state: Record, start: Doubles, end: Doubles) -> bool:
    return abs(end[ENERGY] - start[ENERGY]) <= TOLERANCE


@kernel
def _in_parts(
    chain: Record, state: Record, start: Doubles, end: Doubles, step: float, parts: int
) -> int:
    for i in range(parts):
        status = leapfrog(chain, state, end if i else start, end, step / parts, 1 / parts)
        if status != OK or not math.isfinite(end[ENERGY]):
            return status
    return OK


@kernel
def refine(
    chain: Record, state: Record, start: Doubles, end: Doubles, step: float
) -> tuple[int, bool]:
    """Retake a step that did not keep the energy. Gives a status, and whether it is reversible."""
    parts, status = 1, OK
    while status == OK and parts < MOST_PARTS and not keeps_energy(state, start, end):
        parts *= 2
        status = _in_parts(chain, state, start, end, step, parts)
    if not end[ENERGY] - start[ENERGY] <= state.max_energy_error:
        return status, True  # a divergence, which is reported as one
    back = point_at(state, state.spare)
    while status == OK and parts > 1:
        parts //= 2
        status = _in_parts(chain, state, end, back, -step, parts)
        if keeps_energy(state, end, back):
            return status, False
    return status, True
