"""The operations of `graph/ops/decompositions.py`, on stacks of C-ordered matrices.

The result comes last, and NaN means failure. An argument named after a LAPACK routine is its
address; `spare` has room for the routine's `size` doubles, and then for a copy and its integers.
"""

from __future__ import annotations

import math

from ppl.compiler.kernels.arrays import fill
from ppl.compiler.kernels.matrices import matmul
from ppl.native.kernel import Doubles, call_void, export, inlined, integers, kernel, stack

_VECTORS, _THIN, _LOWER = b"VSL"
# The Taylor polynomial of exp of degree 16 is exact to rounding up to this norm.
_TAYLOR, _LARGEST_NORM = tuple(1 / math.factorial(k) for k in range(17)), 0.7


@kernel
def _copy_finite(source: Doubles, n: int, target: Doubles) -> bool:
    is_finite = True
    for i in range(n):
        target[i] = source[i]
        is_finite &= abs(source[i]) < math.inf
    return is_finite


@export
def eigh(
    a: Doubles, count: int, n: int, dsyevd: int, size: int, spare: Doubles, out: Doubles
) -> None:
    whole = integers(stack(6))
    whole[0], whole[1], whole[2], whole[3], whole[4] = _VECTORS, _LOWER, n, size, 3 + 5 * n
    side, status = whole + 2, whole + 5
    for k in range(count):
        values, status[0] = out + k * (n + 1) * n, 0
        is_finite = _copy_finite(a + k * n * n, n * n, values + n)
        if is_finite:
            room = spare, whole + 3, spare + size, whole + 4
            call_void(dsyevd, (whole, whole + 1, side, values + n, side, values, *room, status))
        if status[0] or not is_finite:
            fill(values, (n + 1) * n, math.nan)


@export
def svd(
    a: Doubles, count: int, m: int, n: int, dgesdd: int, size: int, spare: Doubles, out: Doubles
) -> None:
    whole, copy = integers(stack(5)), spare + size
    whole[0], whole[1], whole[2], whole[3] = _THIN, n, m, size
    side, status = whole + 1, whole + 4
    for k in range(count):
        values, status[0] = out + k * (1 + n + m) * n, 0
        is_finite = _copy_finite(a + k * m * n, m * n, copy)
        if is_finite:
            factors = values, values + n, side, values + n + n * n, side
            room = spare, whole + 3, copy + m * n
            call_void(dgesdd, (whole, side, whole + 2, copy, side, *factors, *room, status))
        if status[0] or not is_finite:
            fill(values, (1 + n + m) * n, math.nan)


@kernel
def _transpose(a: Doubles, m: int, n: int, out: Doubles) -> None:
    for i in range(m):
        for j in range(n):
            out[j * m + i] = a[i * n + j]


@export
def qr(
    a: Doubles,
    count: int,
    m: int,
    n: int,
    dgeqrf: int,
    dorgqr: int,
    size: int,
    spare: Doubles,
    out: Doubles,
) -> None:
    whole, columns = integers(stack(4)), spare + size
    whole[0], whole[1], whole[2] = m, n, size
    side, room = whole + 1, (spare, whole + 2, whole + 3)
    for k in range(count):
        scales = out + k * (1 + n + m) * n
        r, q = scales + n, scales + n + n * n
        if not _copy_finite(a + k * m * n, m * n, q):
            fill(scales, (1 + n + m) * n, math.nan)
            continue
        _transpose(q, m, n, columns)
        call_void(dgeqrf, (whole, side, columns, whole, scales, *room))
        for i in range(n):
            for j in range(n):
                r[i * n + j] = columns[j * m + i] if j >= i else 0.0
        call_void(dorgqr, (whole, side, side, columns, whole, scales, *room))
        _transpose(columns, n, m, q)
        for i in range(n):
            scales[i] = 1.0 if scales[i] else 0.0


@inlined
def _add_product(a: Doubles, b: Doubles, n: int, dgemm: int, spare: Doubles, out: Doubles) -> None:
    if n > 4:
        matmul(a, b, n, n, n, dgemm, spare)
        for i in range(n * n):
            out[i] += spare[i]
        return
    for i in range(n):
        for j in range(n):
            total = out[i * n + j]
            for k in range(n):
                total += a[i * n + k] * b[k * n + j]
            out[i * n + j] = total


@kernel
def _add_dual_product(
    a: Doubles, b: Doubles, n: int, parts: int, dgemm: int, spare: Doubles, out: Doubles
) -> None:
    """out += a @ b. With two parts, each matrix is followed by its derivative."""
    for term in range(2 * parts - 1):
        left, right = a + term // 2 * n * n, b + term % 2 * n * n
        target = out + min(term, 1) * n * n
        if n == 2:  # a side that is known here has its loops unrolled
            _add_product(left, right, 2, 0, spare, target)
        elif n == 3:
            _add_product(left, right, 3, 0, spare, target)
        elif n == 4:
            _add_product(left, right, 4, 0, spare, target)
        else:
            _add_product(left, right, n, dgemm, spare, target)


@kernel
def _halvings(a: Doubles, n: int) -> int:
    """How often to halve `a` for the Taylor polynomial; -1 if it is not finite."""
    norm = 0.0
    for i in range(n):
        total = 0.0
        for j in range(n):
            total += abs(a[i * n + j])
        if not total < math.inf:
            return -1
        norm = max(norm, total)
    # An element that only a path through all n states reaches needs a degree well above n.
    excess, count = max(norm, _LARGEST_NORM * n / 4), 0
    while excess > _LARGEST_NORM:
        excess, count = 0.5 * excess, count + 1
    return count


@kernel
def _exponential(
    a: Doubles, direction: Doubles, n: int, parts: int, dgemm: int, spare: Doubles, out: Doubles
) -> None:
    """Scaling and squaring. With two parts, the result is the derivative in the direction."""
    halvings, area, size = _halvings(a, n), n * n, parts * n * n
    if halvings < 0:
        fill(out, area, math.nan)
        return
    less_one, first = spare + area, spare + area + n
    second, third, fourth = first + size, first + 2 * size, first + 3 * size
    now, new, scale = first + 4 * size, first + 5 * size, 0.5**halvings
    for i in range(area):
        first[i + size - area] = scale * direction[i]
        first[i] = scale * a[i]
    fill(second, 3 * size, 0.0)
    for k in range(3):
        _add_dual_product(first, first + k * size, n, parts, dgemm, spare, second + k * size)
    for low in range(12, -1, -4):  # Paterson and Stockmeyer's scheme, for exp(a) - I
        p, q, r = _TAYLOR[low + 1], _TAYLOR[low + 2], _TAYLOR[low + 3]
        top = _TAYLOR[16] if low == 12 else 0.0
        for i in range(size):
            new[i] = p * first[i] + q * second[i] + r * third[i] + top * fourth[i]
        if low < 12:
            _add_dual_product(fourth, now, n, parts, dgemm, spare, new)
        for i in range(n):
            less_one[i] = new[i * n + i]
            new[i * n + i] += _TAYLOR[low]
        now, new = new, now
    for _ in range(halvings):
        fill(new, size, 0.0)
        _add_dual_product(now, now, n, parts, dgemm, spare, new)
        # A slow rate beside a fast one would be lost in 1 + rate, so it is squared by itself.
        for i in range(n):
            total = less_one[i] * (2.0 + less_one[i])
            for k in range(n):
                total += now[i * n + k] * now[k * n + i] if k != i else 0.0
            less_one[i] = total if abs(total) < 0.5 else new[i * n + i] - 1.0
            if abs(total) < 0.5:
                new[i * n + i] = 1.0 + total
        now, new = new, now
    for i in range(area):
        out[i] = now[i + size - area]


@export
def expm(
    a: Doubles,
    direction: Doubles,
    count: int,
    n: int,
    parts: int,
    dgemm: int,
    spare: Doubles,
    out: Doubles,
) -> None:
    for start in range(0, count * n * n, n * n):
        _exponential(a + start, direction + start, n, parts, dgemm, spare, out + start)
