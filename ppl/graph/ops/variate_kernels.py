"""Random variates as functions of one uniform number, which seeds a stream for rejection."""

from __future__ import annotations

import math

import numpy as np

from ppl.native import random
from ppl.native.kernel import Doubles, Words, export, inlined, kernel, stack, words


@inlined
def _mixed(z: np.uint64) -> np.uint64:
    """SplitMix64's finaliser."""
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


@kernel
def log_gamma(rng: Words, shape: float) -> float:
    """The logarithm of a Gamma(shape, 1) draw, by Marsaglia and Tsang's method."""
    boost = 0.0
    if shape < 1.0:
        boost, shape = -random.exponential(rng) / shape, shape + 1.0
    d = shape - 1.0 / 3.0
    c = 1.0 / math.sqrt(9.0 * d)
    while True:
        z = random.normal(rng)
        w, u = c * z, 1.0 - random.uniform(rng)
        if w <= -1:
            continue
        excess = w * (3 + w * (3 + w))  # (1 + w)³ - 1
        squeezed = u < 1 - 0.0331 * (z * z) * (z * z)
        if squeezed or math.log(u) < 0.5 * z * z + d * (3 * math.log1p(w) - excess):
            return math.log(d * (1 + w) * (1 + w) * (1 + w)) + boost


@export
def log_gamma_variate(shape: float, uniform: float) -> float:
    if not 0 < shape < math.inf:
        return math.nan
    rng, seed = words(stack(4)), np.uint64(np.int64(uniform * 2.0**53))
    for i in range(4):
        seed += np.uint64(0x9E3779B97F4A7C15)
        rng[i] = _mixed(seed)
    return log_gamma(rng, shape)


@export
def log_gamma_variates(shapes: Doubles, uniforms: Doubles, n: int, out: Doubles) -> None:
    for i in range(n):
        out[i] = log_gamma_variate(shapes[i], uniforms[i])
