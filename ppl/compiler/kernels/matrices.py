"""Linear algebra on stacks of C-ordered matrices. The result comes last, and NaN means failure.

An argument named after a BLAS or LAPACK routine is its address, or 0 for our own loops. Those
libraries are column-major, so they see each matrix transposed.
"""

from __future__ import annotations

import math

from ppl.compiler.kernels.arrays import fill
from ppl.native.kernel import Doubles, call_void, export, inlined, integers, kernel, stack
from ppl.native.lanes import add_up, load, splat, store
from ppl.native.struct import LANES
from ppl.native.vectors import copy

_RIGHT, _LOWER, _UPPER, _PLAIN, _TRANSPOSED, _UNIT = b"RLUNTU"
_LOW_HALF = 0xFFFFFFFF


@kernel
def _dot(a: Doubles, b: Doubles, n: int) -> float:
    i, lanes, rest = 0, splat(0.0), 0.0
    while i + LANES <= n:
        lanes = lanes + load(a, i) * load(b, i)
        i += LANES
    for j in range(i, n):
        rest += a[j] * b[j]
    return add_up(lanes) + rest


@kernel
def _dot_rows(a: Doubles, x: Doubles, rows: int, n: int, out: Doubles) -> None:
    row, whole = 0, n - n % LANES
    while row + 4 <= rows:
        p, q, r, s = a + row * n, a + (row + 1) * n, a + (row + 2) * n, a + (row + 3) * n
        sum_p = sum_q = sum_r = sum_s = splat(0.0)
        for i in range(0, whole, LANES):
            v = load(x, i)
            sum_p, sum_q = sum_p + load(p, i) * v, sum_q + load(q, i) * v
            sum_r, sum_s = sum_r + load(r, i) * v, sum_s + load(s, i) * v
        w, y, z, t = add_up(sum_p), add_up(sum_q), add_up(sum_r), add_up(sum_s)
        for i in range(whole, n):
            w, y, z, t = w + p[i] * x[i], y + q[i] * x[i], z + r[i] * x[i], t + s[i] * x[i]
        out[row], out[row + 1], out[row + 2], out[row + 3] = w, y, z, t
        row += 4
    for last in range(row, rows):
        out[last] = _dot(a + last * n, x, n)


@inlined
def _add_rows(
    a: Doubles, x: Doubles, step: int, sign: float, rows: int, n: int, out: Doubles
) -> None:
    _add_spaced_rows(a, n, x, step, sign, rows, n, out)


@kernel
def _add_spaced_rows(
    a: Doubles, gap: int, x: Doubles, step: int, sign: float, rows: int, n: int, out: Doubles
) -> None:
    """out += sign * the rows of `a`, which start `gap` apart, weighted by x[0], x[step], ..."""
    row, whole = 0, n - n % LANES
    while row + 4 <= rows:
        p, q, r, s = a + row * gap, a + (row + 1) * gap, a + (row + 2) * gap, a + (row + 3) * gap
        w, y = sign * x[row * step], sign * x[(row + 1) * step]
        z, t = sign * x[(row + 2) * step], sign * x[(row + 3) * step]
        for i in range(0, whole, LANES):
            first = splat(w) * load(p, i) + splat(y) * load(q, i)
            store(out, i, load(out, i) + (first + splat(z) * load(r, i) + splat(t) * load(s, i)))
        for i in range(whole, n):
            out[i] += w * p[i] + y * q[i] + z * r[i] + t * s[i]
        row += 4
    for last in range(row, rows):
        p, w = a + last * gap, sign * x[last * step]
        for i in range(0, whole, LANES):
            store(out, i, load(out, i) + splat(w) * load(p, i))
        for i in range(whole, n):
            out[i] += w * p[i]


@inlined
def _edge(n: int, block: int, blocks: int) -> int:
    """Where a block of range(n) starts: at a multiple of four, so its sums are as in the whole."""
    return n if block == blocks else n * block // blocks // 4 * 4


@export
def dot_rows(
    a: Doubles, x: Doubles, rows: int, n: int, out: Doubles, block: int, blocks: int
) -> None:
    start, stop = _edge(rows, block, blocks), _edge(rows, block + 1, blocks)
    _dot_rows(a + start * n, x, stop - start, n, out + start)


@export
def combine_rows(
    a: Doubles, x: Doubles, rows: int, n: int, out: Doubles, block: int, blocks: int
) -> None:
    start, stop = _edge(n, block, blocks), _edge(n, block + 1, blocks)
    fill(out + start, stop - start, 0.0)
    _add_spaced_rows(a + start, n, x, 1, 1.0, rows, stop - start, out + start)


@export
def matmul(a: Doubles, b: Doubles, rows: int, inner: int, n: int, dgemm: int, out: Doubles) -> None:
    if not dgemm:
        fill(out, rows * n, 0.0)
        for row in range(rows):
            _add_rows(b, a + row * inner, 1, 1.0, inner, n, out + row * n)
        return
    # Fortran takes everything by reference; the low bytes serve as its integers and letters.
    whole, real = integers(stack(4)), stack(2)
    whole[0], whole[1], whole[2], whole[3], real[0], real[1] = _PLAIN, n, rows, inner, 1.0, 0.0
    plain, width, height, depth = whole, whole + 1, whole + 2, whole + 3
    call_void(
        dgemm, (plain, plain, width, height, depth, real, b, width, a, depth, real + 1, out, width)
    )


@kernel
def _factorise(factor: Doubles, n: int, dpotrf: int) -> bool:
    if dpotrf:
        whole = integers(stack(3))
        whole[0], whole[1], whole[2] = _UPPER, n, 0
        call_void(dpotrf, (whole, whole + 1, factor, whole + 1, whole + 2))
        return whole[2] == 0
    for j in range(n):
        pivot = factor[j * n + j] - _dot(factor + j * n, factor + j * n, j)
        if not pivot > 0:
            return False
        factor[j * n + j] = math.sqrt(pivot)
        inverse = 1 / factor[j * n + j]
        for i in range(j + 1, n):
            factor[i * n + j] = (
                factor[i * n + j] - _dot(factor + i * n, factor + j * n, j)
            ) * inverse
    return True


@export
def cholesky(a: Doubles, count: int, n: int, dpotrf: int, out: Doubles) -> None:
    for start in range(0, count * n * n, n * n):
        factor = out + start
        for i in range(n):
            for j in range(n):
                factor[i * n + j] = a[start + i * n + j] if j <= i else 0.0
        if not _factorise(factor, n, dpotrf):
            fill(factor, n * n, math.nan)


@kernel
def _substitute(
    a: Doubles, x: Doubles, n: int, m: int, upper: int, flip: int, unit: int, dtrsm: int
) -> None:
    """Overwrite the n by m `x` with its solution for a triangle of `a`, transposed if `flip`."""
    if dtrsm:
        whole, one = integers(stack(6)), stack(1)
        whole[0], whole[1] = _RIGHT, _LOWER if upper else _UPPER
        whole[2], whole[3] = _TRANSPOSED if flip else _PLAIN, _UNIT if unit else _PLAIN
        whole[4], whole[5], one[0] = m, n, 1.0
        width, height = whole + 4, whole + 5
        call_void(
            dtrsm, (whole, whole + 1, whole + 2, whole + 3, width, height, one, a, height, x, width)
        )
        return
    backwards = upper != flip
    for turn in range(n):
        i = n - 1 - turn if backwards else turn
        first = i + 1 if backwards else 0
        inverse = 1.0 if unit else 1 / a[i * n + i]
        if m == 1 and not flip:
            x[i] -= _dot(a + i * n + first, x + first, turn)
        elif m > 1:
            weights = a + first * n + i if flip else a + i * n + first
            _add_rows(x + first * m, weights, n if flip else 1, -1.0, turn, m, x + i * m)
        for j in range(i * m, i * m + m):
            x[j] *= inverse
        if m == 1 and flip:  # along the row of `a`, which is contiguous
            rest = 0 if backwards else i + 1
            _add_rows(a + i * n + rest, x + i, 0, -1.0, 1, n - 1 - turn, x + rest)


@inlined
def _is_singular(a: Doubles, n: int) -> bool:
    zeros = 0
    for i in range(n):
        zeros += a[i * n + i] == 0
    return zeros > 0


@export
def solve_triangular(
    a: Doubles, b: Doubles, count: int, n: int, m: int, flip: int, dtrsm: int, out: Doubles
) -> None:
    copy(out, b, count * n * m)
    for k in range(count):
        if _is_singular(a + k * n * n, n):
            fill(out + k * n * m, n * m, math.nan)
        else:
            _substitute(a + k * n * n, out + k * n * m, n, m, False, flip, False, dtrsm)


@inlined
def _swap_rows(a: Doubles, m: int, i: int, j: int) -> None:
    for k in range(m):
        a[i * m + k], a[j * m + k] = a[j * m + k], a[i * m + k]


@kernel
def _decompose(a: Doubles, n: int, dgetrf: int, lu: Doubles) -> None:
    """Write L and U of `a` with row swaps, and after them the row that each was swapped with."""
    swaps = integers(lu + n * n)
    if dgetrf:
        whole = integers(stack(2))
        whole[0], whole[1] = n, 0
        for i in range(n):
            for j in range(n):
                lu[j * n + i] = a[i * n + j]
        call_void(dgetrf, (whole, whole, lu, whole, swaps, whole + 1))
        for i in range(n - 1, -1, -1):  # from pairs of 32-bit integers that count from one
            swaps[i] = ((swaps[i // 2] >> (32 * (i % 2))) & _LOW_HALF) - 1
            for j in range(i):
                lu[i * n + j], lu[j * n + i] = lu[j * n + i], lu[i * n + j]
        return
    copy(lu, a, n * n)
    for j in range(n):
        best = j
        for i in range(j + 1, n):
            if abs(lu[i * n + j]) > abs(lu[best * n + j]):
                best = i
        swaps[j] = best
        _swap_rows(lu, n, j, best)
        if lu[j * n + j] != 0:
            for i in range(j + 1, n):
                lu[i * n + j] /= lu[j * n + j]
                _add_rows(
                    lu + j * n + j + 1, lu + i * n + j, 0, -1.0, 1, n - j - 1, lu + i * n + j + 1
                )


@export
def solve(
    a: Doubles,
    b: Doubles,
    count: int,
    n: int,
    m: int,
    dgetrf: int,
    dtrsm: int,
    lu: Doubles,
    out: Doubles,
) -> None:
    copy(out, b, count * n * m)
    for k in range(count):
        x = out + k * n * m
        _decompose(a + k * n * n, n, dgetrf, lu)
        if _is_singular(lu, n):
            fill(x, n * m, math.nan)
            continue
        for i in range(n):
            _swap_rows(x, m, i, integers(lu + n * n)[i])
        for upper in range(2):
            _substitute(lu, x, n, m, upper, False, 1 - upper, dtrsm)


@export
def determinant(
    a: Doubles, count: int, n: int, as_sign: int, dgetrf: int, lu: Doubles, out: Doubles
) -> None:
    for k in range(count):
        _decompose(a + k * n * n, n, dgetrf, lu)
        sign, log_size = 1.0, 0.0
        for i in range(n):
            pivot = lu[i * n + i]
            log_size += math.log(abs(pivot))
            sign *= 0.0 if pivot == 0 else math.copysign(1.0, pivot)
            sign = sign if integers(lu + n * n)[i] == i else -sign
        out[k] = sign if as_sign else log_size
