"""Learnt centring: a change of variables round the density, which itself stays as compiled.

See `centring_layout`. Each export takes the chain, a Hamiltonian step's state and one point.
"""

from __future__ import annotations

import math

from ppl.native.kernel import Doubles, Memory, Record, export, kernel, record_of
from ppl.steps.kernels import centring_fit, centring_maps
from ppl.steps.kernels.centring_layout import COUNT, EVIDENCE_ROWS, LAG, LEVEL, SD, START
from ppl.steps.kernels.centring_parameters import (
    block_at,
    copy,
    in_the_map,
    pass_on,
    pass_on_compiled,
    read_parameters,
    row,
)
from ppl.steps.kernels.common import as_chain, evaluate
from ppl.steps.kernels.hamiltonian import part
from ppl.steps.kernels.hamiltonian_layout import GRADIENT, HAMILTONIAN, JACOBIAN, LOGP, POSITION
from ppl.steps.kernels.layout import OK
from ppl.steps.kernels.vectors import clear

as_state = record_of(HAMILTONIAN)


@kernel
def _to_natural(chain: Record, state: Record, u: Doubles) -> None:
    copy(state.natural, u, state.size)
    level, is_fresh = 0, False
    for index in range(state.n_blocks):
        if state.active[index]:
            block = block_at(state, index)
            is_fresh, level = is_fresh and block[LEVEL] == level, block[LEVEL]
            is_fresh = read_parameters(chain, state, index, in_the_map(block), is_fresh)
            centring_maps.condition(state, block)
            centring_maps.to_values(state, block, u + block[START], state.natural + block[START])


@kernel
def _from_natural(chain: Record, state: Record, u: Doubles) -> None:
    copy(u, state.natural, state.size)
    is_fresh = False
    for index in range(state.n_blocks):
        if state.active[index]:
            block = block_at(state, index)
            is_fresh = read_parameters(chain, state, index, in_the_map(block), is_fresh)
            centring_maps.condition(state, block)
            centring_maps.to_scores(state, block, state.natural + block[START], u + block[START])


@export
def to_natural(chain_memory: Memory, memory: Memory, point: Doubles) -> int:
    """Put the point's position, on the model's own scale, in `natural`."""
    state = as_state(memory)
    _to_natural(as_chain(chain_memory), state, part(point, POSITION, state.width))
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
    _to_natural(chain, state, part(point, POSITION, state.width))
    status = evaluate(chain, state, state.natural, point + LOGP)
    gradient, jacobian, is_waiting = part(point, GRADIENT, state.width), 0.0, False
    for index in range(state.n_blocks - 1, -1, -1):
        block = block_at(state, index)
        if state.active[index]:
            start = block[START]
            jacobian += centring_maps.log_jacobian(state, block)
            if centring_maps.is_lost_to_rounding(state, block, state.natural + start):
                point[LOGP] = -math.inf
            centring_maps.pull_back(state, block, state.natural + start, gradient + start)
            is_waiting |= pass_on(state, index, gradient)
        if is_waiting and (index == 0 or block_at(state, index - 1)[LEVEL] < block[LEVEL]):
            pass_on_compiled(chain, state, gradient)
            is_waiting = False
    point[JACOBIAN] = jacobian
    point[LOGP] += jacobian
    return status


@export
def observe_centring(chain_memory: Memory, memory: Memory, point: Doubles) -> int:
    """Add the chain's present point to the evidence."""
    chain, state = as_chain(chain_memory), as_state(memory)
    _to_natural(chain, state, part(point, POSITION, state.width))
    gradient, is_fresh = part(point, GRADIENT, state.width), False
    state.observed += 1
    for index in range(state.n_blocks):
        block, start = block_at(state, index), block_at(state, index)[START]
        is_fresh = read_parameters(chain, state, index, 3, is_fresh)
        is_active = state.active[index] != 0
        centring_fit.observe(state, block, state.natural + start, gradient + start, is_active)
    return OK


@export
def refit_centring(chain_memory: Memory, memory: Memory, point: Doubles) -> int:
    """Use up the evidence, and move the point and the metric's scales to the new coordinates.

    Returns how many blocks were switched on or off. The point needs evaluating again.
    """
    chain, state = as_chain(chain_memory), as_state(memory)
    position, switched = part(point, POSITION, state.width), 0
    _to_natural(chain, state, position)
    for index in range(state.n_blocks):
        block = block_at(state, index)
        change = int(centring_fit.fit(state, block)) - state.active[index]
        if change:
            state.active[index] += change
            state.recentred += change
            switched += 1
            scale, sd = state.scale + block[START], row(state, state.sheet, block, SD)
            for i in range(block[LAG], block[COUNT]):
                scale[i] = 1.0 if change > 0 else scale[i] * sd[i]
    _from_natural(chain, state, position)
    clear(state.evidence, EVIDENCE_ROWS * state.row_length)
    state.observed = 0
    return switched
