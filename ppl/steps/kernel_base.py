"""What every step's kernel needs: its chain, its variables and its density."""

from __future__ import annotations

from ppl.native.kernel import Doubles, Record, call_status, inlined, poll, record_of
from ppl.steps.state import CHAIN, FAILED, OK, STOPPED

as_chain = record_of(CHAIN)


@inlined
def evaluate(chain: Record, state: Record, x: Doubles, out: Doubles) -> int:
    """Write the log-density at `x`, and then any gradient, to `out`. Returns a status."""
    if poll(chain.stop):
        return STOPPED
    chain.spent += state.cost
    failed = call_status(state.function, (x, chain.position, out, state.data, state.work))
    return FAILED if failed else OK


@inlined
def read_position(chain: Record, state: Record, x: Doubles) -> None:
    """Copy the step's variables from the chain to `x`."""
    for i in range(state.size):
        x[i] = chain.position[state.indices[i]]


@inlined
def write_position(chain: Record, state: Record, x: Doubles) -> None:
    """Copy the step's variables from `x` to the chain."""
    for i in range(state.size):
        chain.position[state.indices[i]] = x[i]
