"""Learnt centring: a change of variables round the density, which itself stays as compiled.

See `state.py`. Each export takes the chain, a Hamiltonian step's state and one point.
"""

from __future__ import annotations

import numpy as np

from ppl.native.kernel import (
    Doubles,
    Memory,
    Record,
    call_integer,
    call_status,
    export,
    kernel,
    poll,
    record_of,
)
from ppl.native.vectors import clear, copy
from ppl.steps.centring import fit, maps
from ppl.steps.centring.parameters import (
    backpropagate,
    block_at,
    in_the_map,
    read_parameters,
    row,
    stage_cotangents,
)
from ppl.steps.centring.state import (
    COUNT,
    EVIDENCE_ROWS,
    FAMILY,
    FOLLOWS,
    LAG,
    LEVEL,
    SCALE,
    SD,
    STAND_IN,
    STANDARDISED,
    START,
)
from ppl.steps.hmc.integrator import part
from ppl.steps.hmc.state import GRADIENT, HAMILTONIAN, JACOBIAN, LOGP, POSITION
from ppl.steps.kernel_base import as_chain, evaluate
from ppl.steps.state import FAILED, OK, STOPPED

as_state = record_of(HAMILTONIAN)

NECK = 1e-6  # a scale this small, or this share of its variable


@kernel
def _read(chain: Record, state: Record, index: int, count: int, is_fresh: bool) -> bool:
    """`read_parameters`, in place of any stand-ins."""
    if state.lost[index]:
        maps.restore_lost_scales(state, block_at(state, index))
        state.lost[index] = 0
    return read_parameters(chain, state, index, count, is_fresh)


@kernel
def _to_natural(chain: Record, state: Record, u: Doubles, with_stand_ins: bool) -> bool:
    """Says whether some scale has a stand-in."""
    copy(state.natural, u, state.size)
    level, is_fresh, is_lost = 0, False, False
    for index in range(state.n_blocks):
        if state.active[index]:
            block = block_at(state, index)
            z = state.natural + block[START]
            is_fresh, level = is_fresh and block[LEVEL] == level, block[LEVEL]
            is_fresh = _read(chain, state, index, in_the_map(block), is_fresh)
            maps.condition(state, block)
            maps.to_values(state, block, u + block[START], z)
            if with_stand_ins and maps.replace_lost_scales(state, block, z):
                state.lost[index], is_lost = 1, True
                maps.condition(state, block)
                maps.to_values(state, block, u + block[START], z)
    return is_lost


@kernel
def _from_natural(chain: Record, state: Record, u: Doubles) -> None:
    is_fresh, before = False, state.temporary
    copy(before, u, state.size)
    copy(u, state.natural, state.size)
    for index in range(state.n_blocks):
        if state.active[index]:
            block = block_at(state, index)
            start = block[START]
            is_fresh = _read(chain, state, index, in_the_map(block), is_fresh)
            z = state.natural + start
            state.lost[index] = maps.replace_lost_scales(state, block, z)
            maps.condition(state, block)
            copy(u + start, before + start, block[COUNT])
            maps.to_scores(state, block, z, u + start)


@kernel
def _evaluate_floored(chain: Record, state: Record, out: Doubles) -> int:
    """As `evaluate` at `natural`, with the stand-ins for the scales."""
    if poll(chain.stop):
        return STOPPED
    if not state.floored and call_integer(state.compile_floored, ()) != OK:
        return FAILED
    given = state.floored_given
    copy(given, chain.position, chain.size)
    copy(given + chain.size, state.sheet + STAND_IN * state.row_length, state.row_length)
    arguments = state.natural, given, out, state.floored_data, state.floored_work
    return FAILED if call_status(state.floored, arguments) else OK


@export
def to_natural(chain_memory: Memory, memory: Memory, point: Doubles) -> int:
    """Put the point's position, on the model's own scale, in `natural`."""
    state = as_state(memory)
    _to_natural(as_chain(chain_memory), state, part(point, POSITION, state.width), np.False_)
    return OK


@export
def from_natural(chain_memory: Memory, memory: Memory, point: Doubles) -> int:
    """The inverse of `to_natural`."""
    state = as_state(memory)
    _from_natural(as_chain(chain_memory), state, part(point, POSITION, state.width))
    return OK


@export
def evaluate_recentred(chain_memory: Memory, memory: Memory, point: Doubles) -> int:
    """Set the point's log-density, Jacobian included, and gradient."""
    chain, state = as_chain(chain_memory), as_state(memory)
    if _to_natural(chain, state, part(point, POSITION, state.width), np.True_):
        status = _evaluate_floored(chain, state, point + LOGP)
    else:
        status = evaluate(chain, state, state.natural, point + LOGP)
    gradient, jacobian, is_waiting = part(point, GRADIENT, state.width), 0.0, False
    for index in range(state.n_blocks - 1, -1, -1):
        block = block_at(state, index)
        if state.active[index]:
            start = block[START]
            jacobian += maps.log_jacobian(state, block)
            maps.pull_back(state, block, state.natural + start, gradient + start)
            if state.lost[index]:
                maps.hold_stand_ins(state, block)
            is_waiting |= stage_cotangents(state, block)
        if is_waiting and (index == 0 or block_at(state, index - 1)[LEVEL] < block[LEVEL]):
            backpropagate(chain, state, gradient)
            is_waiting = False
    point[JACOBIAN] = jacobian
    point[LOGP] += jacobian
    return status


@export
def leave_necks(chain_memory: Memory, memory: Memory, point: Doubles) -> int:
    """Before warm-up: make blocks with a tiny scale non-centred, and return how many there are.

    Centred, their values could not move, and only the scale would, ever further down.
    """
    chain, state = as_chain(chain_memory), as_state(memory)
    position, is_fresh = part(point, POSITION, state.width), False
    copy(state.natural, position, state.size)
    for index in range(state.n_blocks):
        block, count = block_at(state, index), 0
        is_fresh = _read(chain, state, index, in_the_map(block), is_fresh)
        z, s = position + block[START], row(state, state.sheet, block, SCALE)
        for i in range(block[LAG], block[COUNT]):
            count += s[i] < NECK * max(1.0, abs(z[i]))
        if count and block[FAMILY] != STANDARDISED:
            state.active[index] = 1
            state.recentred += 1
            for i in range(block[LAG], block[COUNT]):
                row(state, state.learnt, block, FOLLOWS)[i], z[i] = 1.0, 0.0
    _from_natural(chain, state, position)
    for index in range(state.n_blocks):
        block = block_at(state, index)
        if state.active[index]:
            for i in range(block[START] + block[LAG], block[START] + block[COUNT]):
                position[i] = min(max(position[i], -3.0), 3.0)
    return state.recentred


@export
def observe_centring(chain_memory: Memory, memory: Memory, point: Doubles) -> int:
    """Add the chain's present point to the evidence."""
    chain, state = as_chain(chain_memory), as_state(memory)
    _to_natural(chain, state, part(point, POSITION, state.width), np.True_)
    gradient, is_fresh = part(point, GRADIENT, state.width), False
    state.observed += 1
    for index in range(state.n_blocks):
        block, start = block_at(state, index), block_at(state, index)[START]
        is_fresh = _read(chain, state, index, 3, is_fresh)
        is_active = state.active[index] != 0
        if is_active:
            state.lost[index] = maps.replace_lost_scales(state, block, state.natural + start)
        fit.observe(state, block, state.natural + start, gradient + start, is_active)
    return OK


@export
def refit_centring(chain_memory: Memory, memory: Memory, point: Doubles) -> int:
    """Use up the evidence, and move the point and the metric's scales to the new coordinates.

    Returns how many blocks were switched on or off. The point needs evaluating again.
    """
    chain, state = as_chain(chain_memory), as_state(memory)
    position, switched = part(point, POSITION, state.width), 0
    _to_natural(chain, state, position, np.True_)
    for index in range(state.n_blocks):
        block = block_at(state, index)
        change = int(fit.fit(state, block) or state.lost[index] != 0) - state.active[index]
        if change:
            state.active[index] += change
            state.recentred += change
            switched += 1
            scale, sd = state.scale + block[START], row(state, state.sheet, block, SD)
            for i in range(block[LAG], block[COUNT]):
                scale[i] = 1.0 if change > 0 else scale[i] * sd[i]
                position[block[START] + i] = 0.0  # the score, if the scale is lost
    _from_natural(chain, state, position)
    clear(state.evidence, EVIDENCE_ROWS * state.row_length)
    state.observed = 0
    return switched
