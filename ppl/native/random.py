"""Random numbers for kernels. `rng` points to the four words of an SFC64 generator.

The words are those of `numpy.random.SFC64(seed).state["state"]["state"]`.
"""

from __future__ import annotations

import math

import numpy as np

from ppl.native.kernel import Words, inlined, kernel

_LAYERS = 256
_TAIL = 3.6541528853610088  # where the tail begins, for 256 layers of equal area


def _ziggurat() -> tuple[np.ndarray, np.ndarray]:
    """The widths of the layers under exp(-x²/2), from the base up, and the curve at each."""
    height = math.exp(-0.5 * _TAIL**2)
    area = _TAIL * height + math.sqrt(math.pi / 2) * math.erfc(_TAIL / math.sqrt(2))
    widths = [area / height, _TAIL]
    for _ in range(_LAYERS - 2):
        height += area / widths[-1]
        widths.append(math.sqrt(-2 * math.log(height)))
    edges = np.array([*widths, 0.0])
    return edges, np.exp(-0.5 * edges**2)


_WIDTH, _HEIGHT = _ziggurat()


@inlined
def bits(rng: Words) -> np.uint64:
    """64 random bits."""
    a, b, c, counter = rng[0], rng[1], rng[2], rng[3]
    result = a + b + counter
    rng[0] = b ^ (b >> np.uint64(11))
    rng[1] = c + (c << np.uint64(3))
    rng[2] = ((c << np.uint64(24)) | (c >> np.uint64(40))) + result
    rng[3] = counter + np.uint64(1)
    return result


@inlined
def uniform(rng: Words) -> float:
    """Uniform on [0, 1)."""
    return float(np.int64(bits(rng) >> np.uint64(11))) * 2.0**-53


@inlined
def below(rng: Words, n: int) -> int:
    """Uniform on 0, ..., n - 1, for n far below 2**53."""
    return int(uniform(rng) * n)


@kernel
def exponential(rng: Words) -> float:
    """Exponential with rate 1."""
    return -math.log(1.0 - uniform(rng))


@kernel
def normal(rng: Words) -> float:
    """Standard normal, by Marsaglia and Tsang's ziggurat."""
    while True:
        word = bits(rng)
        layer = word & np.uint64(_LAYERS - 1)
        above = layer + np.uint64(1)
        x = float(np.int64(word) >> 11) * 2.0**-52 * _WIDTH[layer]
        if abs(x) < _WIDTH[above]:
            return x
        if layer == 0:
            while True:
                excess = exponential(rng) / _TAIL
                if 2 * exponential(rng) > excess * excess:
                    return math.copysign(_TAIL + excess, x)
        height = _HEIGHT[layer] + uniform(rng) * (_HEIGHT[above] - _HEIGHT[layer])
        if height < math.exp(-0.5 * x * x):
            return x
