"""The exact draw of variables that were summed out."""

from __future__ import annotations

from ppl.native import random
from ppl.native.kernel import Memory, export, record_of
from ppl.steps.kernel_base import as_chain, evaluate, write_position
from ppl.steps.state import EXACT_DRAW, OK, UNDISTURBED

as_state = record_of(EXACT_DRAW)


@export
def step(chain_memory: Memory, memory: Memory) -> int:
    chain, state = as_chain(chain_memory), as_state(memory)
    for i in range(state.n_noise):
        state.noise[i] = random.uniform(chain.rng)
    status = evaluate(chain, state, state.noise, state.x)
    if status == OK:
        write_position(chain, state, state.x)
        if state.is_second and chain.n_steps == 2:
            chain.stale = UNDISTURBED  # which saves NUTS a gradient
    return status
