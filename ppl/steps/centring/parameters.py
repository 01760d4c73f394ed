"""The location and scale of each centred block, and their gradients passed on to its parents."""

from __future__ import annotations

from ppl.native.kernel import Doubles, Integers, Record, call_status, inlined, kernel, reordered
from ppl.native.vectors import clear, copy
from ppl.steps.centring.state import BLOCK, COTANGENTS, COUNT, LAG, OFFSET, PARAMETERS


@inlined
def block_at(state: Record, index: int) -> Integers:
    return state.blocks + BLOCK * index


@inlined
def row(state: Record, table: Doubles, block: Integers, number: int) -> Doubles:
    """A block's part of a row of `sheet`, `learnt` or `evidence`."""
    return table + (number * state.row_length + block[OFFSET])


@inlined
def in_the_map(block: Integers) -> int:
    """How many of a block's parameters z depends on: degrees of freedom are not among them."""
    return 3 if block[LAG] else 2


@reordered
def _total(x: Doubles, count: int) -> float:
    total = 0.0
    for i in range(count):
        total += x[i]
    return total


@kernel
def run_compiled(chain: Record, state: Record) -> None:
    # No Python code is in it, so it cannot fail.
    x, out = state.natural, state.compiled_out
    call_status(state.compiled, (x, chain.position, out, state.compiled_data, state.compiled_work))


@kernel
def read_parameters(chain: Record, state: Record, index: int, count: int, is_fresh: bool) -> bool:
    """Put a block's first `count` parameters in the sheet, from the lower levels of `natural`.

    `is_fresh`, like the result, says whether the compiled function has run on those levels.
    """
    block = block_at(state, index)
    for which in range(count):
        place, size = block[PARAMETERS + 2 * which], block[PARAMETERS + 2 * which + 1]
        if size:
            if not is_fresh:
                run_compiled(chain, state)
                is_fresh = True
            out, value = row(state, state.sheet, block, which), state.compiled_out[place]
            if size > 1:
                copy(out, state.compiled_out + place, size)
            else:
                for i in range(block[COUNT]):
                    out[i] = value
    return is_fresh


@kernel
def stage_cotangents(state: Record, block: Integers) -> bool:
    """Hand a block's cotangents to the compiled function. True if it has any."""
    is_waiting = False
    for which in range(in_the_map(block)):
        place, size = block[PARAMETERS + 2 * which], block[PARAMETERS + 2 * which + 1]
        if size:
            cotangent = row(state, state.sheet, block, COTANGENTS + which)
            if size > 1:
                copy(state.natural + (state.size + place), cotangent, size)
            else:
                state.natural[state.size + place] = _total(cotangent, block[COUNT])
            is_waiting = True
    return is_waiting


@kernel
def backpropagate(chain: Record, state: Record, gradient: Doubles) -> None:
    """Add the staged cotangents to the gradient in the parameters' parents."""
    run_compiled(chain, state)
    for i in range(state.n_parents):
        gradient[state.parents[i]] += state.compiled_out[state.n_compiled + i]
    clear(state.natural + state.size, state.n_compiled)
