"""Draws from a mixture of Student t distributions, and its density."""

from __future__ import annotations

import math

from ppl.native import random
from ppl.native.kernel import Doubles, Record, Words, inlined, kernel
from ppl.steps.student_mixture_state import CENTRE, FREEDOM, LOG_HEIGHT, SHARE


@inlined
def component(state: Record, number: int) -> Doubles:
    return state.components + number * (CENTRE + state.n_proposed * (1 + state.n_proposed))


@kernel
def add_noise(
    rng: Words, row: Doubles, d: int, origin: Doubles, scale: float, out: Doubles
) -> None:
    """`out = origin` plus normal noise with a component's shape."""
    factor = row + (CENTRE + d)
    for i in range(d):
        out[i] = origin[i]
    for j in range(d):
        noise = scale * random.normal(rng)
        for i in range(j, d):
            out[i] += factor[i * d + j] * noise


@kernel
def whiten(row: Doubles, d: int, x: Doubles, white: Doubles) -> float:
    """Put x's standard scores under a component in `white`, and return their sum of squares."""
    factor, squares = row + (CENTRE + d), 0.0
    for i in range(d):
        rest = x[i] - row[CENTRE + i]
        for j in range(i):
            rest -= factor[i * d + j] * white[j]
        white[i] = rest / factor[i * d + i]
        squares += white[i] * white[i]
    return squares


@kernel
def draw(rng: Words, state: Record, out: Doubles) -> None:
    left, number, chi_square = random.uniform(rng), 0, 0.0
    while number < state.n_components - 1 and left >= component(state, number)[SHARE]:
        left, number = left - component(state, number)[SHARE], number + 1
    for _ in range(FREEDOM):
        chi_square += random.normal(rng) ** 2
    row = component(state, number)
    add_noise(rng, row, state.n_proposed, row + CENTRE, math.sqrt(FREEDOM / chi_square), out)


@kernel
def logp(state: Record, x: Doubles, white: Doubles) -> float:
    """Up to a constant. `white` is scratch."""
    d, total = state.n_proposed, -math.inf
    for number in range(state.n_components):
        row = component(state, number)
        squares = whiten(row, d, x, white)
        own = row[LOG_HEIGHT] - 0.5 * (FREEDOM + d) * math.log1p(squares / FREEDOM)
        total = max(total, own) + math.log1p(math.exp(-abs(total - own)))
    return total
