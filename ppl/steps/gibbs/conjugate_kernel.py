"""Exact draws from conjugate conditionals."""

from __future__ import annotations

import math

from ppl.graph.ops.variate_kernels import log_gamma
from ppl.native import random
from ppl.native.kernel import (
    Memory,
    Record,
    Words,
    call_integer,
    call_status,
    export,
    kernel,
    record_of,
)
from ppl.steps.gibbs import state as layout
from ppl.steps.kernel_base import as_chain, evaluate, write_position
from ppl.steps.state import FAILED, OK

as_state = record_of(layout.CONJUGATE)

# Draws from vague conditionals round onto the edge of their support, where no transform exists.
_LOG_LIMIT = 650.0
_BELOW_ONE = 1.0 - 2.0**-50
_IMPROPER = -1


@kernel
def _within_range(log_value: float) -> float:
    return math.exp(min(max(log_value, -_LOG_LIMIT), _LOG_LIMIT))


@kernel
def _draw_elements(rng: Words, state: Record) -> int:
    family, value = state.family, state.value
    for i in range(state.count):
        a, b = state.parameters[i], state.parameters[state.count + i]
        if not (0.0 < a < math.inf and math.isfinite(b) and (b > 0.0 or family == layout.NORMAL)):
            return _IMPROPER
        if family == layout.NORMAL:
            value[i] = b / a + random.normal(rng) / math.sqrt(a)
        elif family == layout.BETA:
            odds = _within_range(log_gamma(rng, a) - log_gamma(rng, b))
            value[i] = min(odds / (1.0 + odds), _BELOW_ONE)
        elif family == layout.DIRICHLET:
            value[i] = log_gamma(rng, a)
        else:
            log_value = log_gamma(rng, a) - math.log(b)
            value[i] = _within_range(log_value if family == layout.GAMMA else -log_value)
    if family == layout.DIRICHLET:
        for first in range(0, state.count, state.row_length):
            row, largest, total = value + first, -math.inf, 0.0
            for k in range(state.row_length):
                largest = max(largest, row[k])
            for k in range(state.row_length):
                row[k] = _within_range(row[k] - largest)
                total += row[k]
            for k in range(state.row_length):
                row[k] /= total
    return OK


@kernel
def _draw_jointly(chain: Record, state: Record) -> int:
    """Each probe gives a row of the precision, which extends its Cholesky factor L by a row."""
    n, value = state.count, state.value
    for i in range(n):
        state.probe[i] = 1.0
        status = evaluate(chain, state, state.probe, state.parameters)
        state.probe[i] = 0.0
        if status != OK:
            return status
        row = state.factor + i * n
        for j in range(i + 1):
            earlier, rest = state.factor + j * n, state.parameters[j]
            for k in range(j):
                rest -= row[k] * earlier[k]
            if j == i and not 1e-14 * state.parameters[i] < rest < math.inf:
                return _IMPROPER
            row[j] = rest / earlier[j] if j < i else math.sqrt(rest)
        rest = state.parameters[n + i]
        for k in range(i):
            rest -= row[k] * value[k]
        value[i] = rest / row[i]
    # The draw solves L'x = L^-1 shift + noise.
    for i in range(n):
        value[i] += random.normal(chain.rng)
    for i in range(n - 1, -1, -1):
        row = state.factor + i * n
        value[i] /= row[i]
        if not math.isfinite(value[i]):
            return _IMPROPER
        for k in range(i):
            value[k] -= row[k] * value[i]
    return OK


@export
def step(chain_memory: Memory, memory: Memory) -> int:
    chain, state = as_chain(chain_memory), as_state(memory)
    if state.family == layout.MULTIVARIATE_NORMAL:
        status = _draw_jointly(chain, state)
    else:
        status = evaluate(chain, state, state.probe, state.parameters)
        if status == OK:
            status = _draw_elements(chain.rng, state)
    if status == _IMPROPER:
        return call_integer(state.complain, (0,))
    if status != OK:
        return status
    arguments = state.value, chain.position, state.x, state.encode_data, state.encode_work
    if call_status(state.encode, arguments):
        return FAILED
    write_position(chain, state, state.x)
    return OK
