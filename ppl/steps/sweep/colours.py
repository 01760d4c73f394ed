"""What the kernels that sweep over colours share.

Elements of one colour share no row of the log-density, so one evaluation tries a move for each.
"""

from __future__ import annotations

import math

from ppl.native import random
from ppl.native.kernel import Doubles, Record, inlined, kernel
from ppl.steps.kernel_base import evaluate, read_position
from ppl.steps.state import OK


@kernel
def begin(chain: Record, state: Record, keep_rows: bool) -> int:
    """Read the position, order the colours and, if asked, evaluate the rows there."""
    read_position(chain, state, state.x)
    if state.shuffle:
        for i in range(state.n_colours - 1, 0, -1):
            j = random.below(chain.rng, i + 1)
            state.order[i], state.order[j] = state.order[j], state.order[i]
    if keep_rows and chain.stale:
        return evaluate(chain, state, state.x, state.kept)
    return OK


@inlined
def members_of(state: Record, turn: int) -> tuple:
    """A pointer to the elements of the colour whose turn it is, and their number."""
    colour = state.order[turn]
    first = state.colour_starts[colour]
    return state.members + first, state.colour_starts[colour + 1] - first


@inlined
def own_logp(state: Record, rows: Doubles, i: int) -> float:
    """Element i's conditional log-density; -inf where it is not finite."""
    total = 0.0
    for entry in range(state.row_starts[i], state.row_starts[i + 1]):
        total += rows[state.rows[entry]]
    return total if math.isfinite(total) else -math.inf


@inlined
def accept(chain: Record, state: Record, i: int) -> None:
    """Keep the value of element i that was just evaluated."""
    chain.position[state.indices[i]] = state.x[i]
    for entry in range(state.row_starts[i], state.row_starts[i + 1]):
        state.kept[state.rows[entry]] = state.out[state.rows[entry]]


@inlined
def reject(chain: Record, state: Record, i: int) -> None:
    state.x[i] = chain.position[state.indices[i]]


@inlined
def chance_of_move(state: Record, i: int) -> float:
    """Metropolis's acceptance probability for the value of element i that was just evaluated."""
    proposed = own_logp(state, state.out, i)
    gain = proposed - own_logp(state, state.kept, i)
    return 0.0 if proposed == -math.inf else 1.0 if gain >= 0.0 else math.exp(gain)
