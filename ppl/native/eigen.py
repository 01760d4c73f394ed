"""Eigenvectors of a small symmetric matrix.

LAPACK would do, but importing SciPy's takes longer than sampling a small model, and NumPy's is
reached only through Python, which would make the chains' threads queue.
"""

from __future__ import annotations

import math

from ppl.native.kernel import Doubles, kernel
from ppl.native.lanes import load, splat, store
from ppl.native.struct import LANES
from ppl.native.vectors import add_scaled, assign_scaled, clear, combine, dot


@kernel
def _tridiagonalise(a: Doubles, basis: Doubles, n: int, width: int, scratch: Doubles) -> None:
    """Householder reflections: `a` becomes the tridiagonal `basis @ a @ basis.T`."""
    v, q = scratch, scratch + width
    clear(basis, n * width)
    for i in range(n):
        basis[i * width + i] = 1.0
    for k in range(n - 2):
        assign_scaled(v, 1.0, a + k * width, width)
        clear(v, k + 1)
        norm = math.sqrt(dot(v, v, width))
        if not norm > 1e-150:
            continue
        v[k + 1] += math.copysign(norm, v[k + 1])
        assign_scaled(v, 1 / math.sqrt(norm * abs(v[k + 1])), v, width)  # now v.v = 2
        combine(q, v + k, a + k * width, n - k, width)
        add_scaled(q, -0.5 * dot(v, q, width), v, width)
        for i in range(k, n):
            add_scaled(a + i * width, -v[i], q, width)
            add_scaled(a + i * width, -q[i], v, width)
        combine(q, v + k, basis + k * width, n - k, width)
        for i in range(k + 1, n):
            add_scaled(basis + i * width, -v[i], q, width)


@kernel
def _qr_step(d: Doubles, e: Doubles, basis: Doubles, low: int, high: int, width: int) -> None:
    """Chase Wilkinson's shift down rows low..high; `d` is the diagonal and `e` lies beside it."""
    gap, corner = 0.5 * (d[high - 1] - d[high]), e[high - 1] * e[high - 1]
    shift = d[high] - corner / (gap + math.copysign(math.sqrt(gap * gap + corner), gap))
    x, z = d[low] - shift, e[low]
    for k in range(low, high):
        r = math.sqrt(x * x + z * z)
        c, s = (x / r, z / r) if r > 0 else (1.0, 0.0)
        if k > low:
            e[k - 1] = r
        mixed = (d[k + 1] - d[k]) * s + 2 * c * e[k]
        d[k] += s * mixed
        d[k + 1] -= s * mixed
        e[k] = x = c * mixed - e[k]
        if k + 1 < high:
            z = s * e[k + 1]
            e[k + 1] *= c
        upper, lower, cosine, sine = basis + k * width, basis + (k + 1) * width, splat(c), splat(s)
        for i in range(0, width, LANES):
            u, v = load(upper, i), load(lower, i)
            store(upper, i, cosine * u + sine * v)
            store(lower, i, cosine * v - sine * u)


@kernel
def decompose(
    a: Doubles, values: Doubles, vectors: Doubles, n: int, width: int, scratch: Doubles
) -> bool:
    """Eigenvalues, and eigenvectors as rows. Destroys `a`; `scratch` holds two vectors."""
    _tridiagonalise(a, vectors, n, width, scratch)
    beside = scratch
    for i in range(n):
        values[i] = a[i * width + i]
        beside[i] = a[i * width + i + 1] if i + 1 < n else 0.0
    high = n - 1
    for _ in range(40 * n):
        low = high
        while low > 0 and not (
            abs(beside[low - 1]) <= 1e-15 * (abs(values[low - 1]) + abs(values[low]))
        ):
            low -= 1
        if low < high:
            _qr_step(values, beside, vectors, low, high, width)
        elif high == 0:
            return True
        else:
            high -= 1
    return False
