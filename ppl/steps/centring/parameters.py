"""The location and scale of each centred block, and their gradients passed on to its parents."""

from __future__ import annotations

import math

from ppl.native.kernel import Doubles, Integers, Record, call_status, inlined, kernel, reordered
from ppl.steps.centring.state import (
    ADD,
    BLOCK,
    COMPILED,
    COTANGENTS,
    COUNT,
    EXP,
    LAG,
    LINKED,
    MINIMUM,
    MULTIPLY,
    OFFSET,
    PARAMETERS,
    POWER,
    RECIPROCAL,
    SCALE,
    SIGMOID,
    SQRT,
    SQUARE,
)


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


@kernel
def copy(out: Doubles, x: Doubles, count: int) -> None:
    for i in range(count):
        out[i] = x[i]


@reordered
def _total(x: Doubles, count: int) -> float:
    total = 0.0
    for i in range(count):
        total += x[i]
    return total


@inlined
def _link(operation: int, constant: float, x: float) -> tuple[float, float]:
    """One operation's value and derivative."""
    if operation == EXP:
        y = math.exp(x)
        return y, y
    if operation == ADD:
        return x + constant, 1.0
    if operation == MULTIPLY:
        return x * constant, constant
    if operation == MINIMUM:
        return (x, 1.0) if x <= constant else (constant, 0.0)
    if operation == RECIPROCAL:
        return 1 / x, -1 / (x * x)
    if operation == SQUARE:
        return x * x, 2 * x
    if operation == SQRT:
        y = math.sqrt(x)
        return y, 0.5 / y
    if operation == SIGMOID:
        y = 1 / (1 + math.exp(-x))
        return y, y * (1 - y)
    if operation == POWER:
        y = math.pow(x, constant - 1)
        return y * x, constant * y
    return math.log(x), 1 / x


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
        source, out = block + (PARAMETERS + 4 * which), row(state, state.sheet, block, which)
        if source[0] == LINKED:
            value, slope = state.natural[source[1]], 1.0
            for i in range(source[2], source[3]):
                value, factor = _link(int(state.links[2 * i]), state.links[2 * i + 1], value)
                slope *= factor
            state.link_slopes[3 * index + which] = slope / value if which == SCALE else slope
            for i in range(block[COUNT]):
                out[i] = value
        elif source[0] == COMPILED:
            if not is_fresh:
                run_compiled(chain, state)
                is_fresh = True
            copy(out, state.compiled_out + source[1], block[COUNT])
    return is_fresh


@kernel
def pass_on(state: Record, index: int, gradient: Doubles) -> bool:
    """Add a block's cotangents to its parents' gradient. True if some await `pass_on_compiled`."""
    block, is_waiting = block_at(state, index), False
    for which in range(in_the_map(block)):
        source = block + (PARAMETERS + 4 * which)
        cotangent = row(state, state.sheet, block, COTANGENTS + which)
        if source[0] == LINKED:
            total = _total(cotangent, block[COUNT])
            if total != 0:  # the slope of a scale that has underflowed is NaN
                gradient[source[1]] += state.link_slopes[3 * index + which] * total
        elif source[0] == COMPILED:
            copy(state.natural + (state.size + source[1]), cotangent, block[COUNT])
            is_waiting = True
    return is_waiting


@kernel
def pass_on_compiled(chain: Record, state: Record, gradient: Doubles) -> None:
    run_compiled(chain, state)
    for i in range(state.n_parents):
        gradient[state.parents[i]] += state.compiled_out[state.n_compiled + i]
    cotangents = state.natural + state.size
    for i in range(state.n_compiled):
        cotangents[i] = 0.0
