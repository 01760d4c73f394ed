"""The loop over draws and steps."""

from __future__ import annotations

from ppl.native.kernel import Doubles, Memory, address_of, call_integer, export, poll
from ppl.steps.kernel_base import as_chain
from ppl.steps.state import OK, STOPPED, UNDISTURBED


@export
def run(memory: Memory, count: int, positions: Doubles, stats: Doubles) -> int:
    """Make `count` draws, thinned after warm-up. Each is a row, unless `positions` is null."""
    chain = as_chain(memory)
    for row in range(count):
        for repeat in range(1 if chain.draw < chain.tune else chain.thin):
            if poll(chain.stop):
                return STOPPED
            for i in range(chain.n_steps):
                status = call_integer(chain.program[2 * i], (memory, chain.program[2 * i + 1]))
                if status != OK:
                    return status
            chain.stale = chain.n_steps > 1 and chain.stale != UNDISTURBED
            chain.draw += 1
            for i in range(chain.n_stats if address_of(positions) else 0):
                if not (repeat and chain.lasting[i] and stats[row * chain.n_stats + i]):
                    stats[row * chain.n_stats + i] = chain.stats[i]
        if address_of(positions):
            for i in range(chain.size):
                positions[row * chain.size + i] = chain.position[i]
    return OK
