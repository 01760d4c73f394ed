"""The loop over draws and steps."""

from __future__ import annotations

from ppl.native.kernel import Doubles, Memory, address_of, call_integer, export, poll
from ppl.steps.kernel_base import as_chain
from ppl.steps.state import OK, STOPPED, UNDISTURBED


@export
def run(memory: Memory, count: int, positions: Doubles, stats: Doubles) -> int:
    """Make `count` draws, and record each as a row unless `positions` is null."""
    chain = as_chain(memory)
    for row in range(count):
        if poll(chain.stop):
            return STOPPED
        for i in range(chain.n_steps):
            status = call_integer(chain.program[2 * i], (memory, chain.program[2 * i + 1]))
            if status != OK:
                return status
        chain.stale = chain.n_steps > 1 and chain.stale != UNDISTURBED
        chain.draw += 1
        if address_of(positions):
            for i in range(chain.size):
                positions[row * chain.size + i] = chain.position[i]
            for i in range(chain.n_stats):
                stats[row * chain.n_stats + i] = chain.stats[i]
    return OK
