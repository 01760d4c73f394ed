"""Sums of positive terms f(n) whose ratio is known, over windows that are proved wide enough.

Each row has its own series, with

    f(n + 1) / f(n) = exp(slope + curve (2 n + 1)) prod_j ((u_j n + a_j) / (v_j n + b_j)) ** w_j.

A row of `table` holds the least and greatest n and then all u, v and w, and one of `shifts` all a
and b. Every factor is monotone in n, so its ends bound it over any stretch. That bounds a tail by
a geometric series, and a window grows from near the mode until both tails are below rounding.
"""

from __future__ import annotations

import math

from ppl.native.kernel import Doubles, Memory, call_status, export, inlined, kernel, stack

_ROUNDING = 2.0**-53
_FAR = 1e150  # stands for infinity in a ratio
_LARGEST = 2.0**53  # whole numbers end here
_BLOCK = 8  # ratios are computed side by side
_NEAR = 16  # so many terms cost less than a search for the mode
_RESCALE = 1e100
_SHORT, _MOST_LOG = 12, 200.0  # pairs in a product, and the logarithm of its other factor
# The columns of a result. The slopes in the shifts follow, and then as much scratch.
_START, _LOG_SUM, _MEAN, _SQUARE, _TERMS, _SHIFTS = range(6)


@inlined
def _factor(table: Doubles, shifts: Doubles, pairs: int, j: int, n: float) -> float:
    return (table[2 + j] * n + shifts[j]) / (table[2 + pairs + j] * n + shifts[pairs + j])


@kernel
def _extreme_ratio(
    table: Doubles, shifts: Doubles, pairs: int, exponent: tuple, m: float, n: float, upper: bool
) -> float:
    """An upper or a lower bound on the ratios from m to n."""
    slope, curve, base = exponent
    a, b = curve * (2 * m + 1), curve * (2 * n + 1)
    logs, product = slope + (max(a, b) if upper else min(a, b)), 1.0
    for j in range(pairs):
        a = _factor(table, shifts, pairs, j, m)
        b = a if m == n else _factor(table, shifts, pairs, j, n)
        weight = table[2 + 2 * pairs + j]
        extreme = max(a, b) if upper == (weight > 0) else min(a, b)
        if weight != 1:
            logs, extreme = logs + weight * math.log(extreme), 1.0
        product *= extreme
        if not 1 / _RESCALE < product < _RESCALE:
            logs, product = logs + math.log(product), 1.0
    is_plain = logs == slope and abs(slope) < _MOST_LOG
    return base * product if is_plain else math.exp(logs + math.log(product))


@kernel
def _mode(table: Doubles, shifts: Doubles, pairs: int, exponent: tuple) -> float:
    """An n at which the terms stop rising, by doubling and bisection; or the least, if near."""
    low, high, step = table[0], min(table[1], _LARGEST), 4.0
    near = low + _NEAR
    if near >= high or _extreme_ratio(table, shifts, pairs, exponent, near, near, True) <= 1:
        return low
    while low < high:
        n = low + min(step - 1, math.floor(0.5 * (high - low)))  # low + high would round
        if _extreme_ratio(table, shifts, pairs, exponent, n, n, True) > 1:
            low, step = n + 1, 4 * step
        else:
            high = n
    return low


@inlined
def _steps(
    table: Doubles,
    shifts: Doubles,
    pairs: int,
    exponent: tuple,
    first: float,
    way: float,
    out: Doubles,
    top: Doubles,
    bottom: Doubles,
) -> None:
    """What the next terms are multiplied by: ratios from `first` up, or their inverses down."""
    slope, curve, base = exponent
    # Only a short product is sure to stay in range. All else is added up as logarithms.
    in_logs = curve != 0 or pairs > _SHORT or abs(slope) > _MOST_LOG
    for k in range(_BLOCK):
        out[k], top[k], bottom[k] = way * (slope + curve * (2 * (first + way * k) + 1)), 1.0, 1.0
    for j in range(pairs):
        above, below = (j, pairs + j) if way > 0 else (pairs + j, j)
        u, a, v, b = table[2 + above], shifts[above], table[2 + below], shifts[below]
        if table[2 + 2 * pairs + j] == 1:
            for k in range(_BLOCK):
                top[k] *= u * (first + way * k) + a
                bottom[k] *= v * (first + way * k) + b
        else:
            in_logs = True
            for k in range(_BLOCK):
                gap = (u - v) * (first + way * k) + (a - b)
                out[k] += table[2 + 2 * pairs + j] * math.log1p(gap / (v * (first + way * k) + b))
        if j % _SHORT == _SHORT - 1 and j < pairs - 1:
            for k in range(_BLOCK):
                out[k] += math.log(top[k] / bottom[k])
                top[k], bottom[k] = 1.0, 1.0
    if in_logs:
        for k in range(_BLOCK):
            out[k] = math.exp(out[k] + math.log(top[k] / bottom[k]))
    else:
        base = base if way > 0 else 1 / base
        for k in range(_BLOCK):
            out[k] = base * top[k] / bottom[k]


@kernel
def _walk(
    table: Doubles,
    shifts: Doubles,
    pairs: int,
    moving: int,
    exponent: tuple,
    most: float,
    until: float,
    out: Doubles,
) -> float:
    """Add up the terms relative to that at `out[_START]`, upwards and then downwards.

    Returns -inf when done, with the sum and its moments in `out`. It stops early with the n at
    which the sum passes `until` or a term is too large, or with NaN after `most` terms.
    """
    ratios, top, bottom, block = stack(_BLOCK), stack(_BLOCK), stack(_BLOCK), stack(_BLOCK)
    start, total, mean, square, terms = out[_START], 1.0, 0.0, 0.0, 1.0
    slopes, running = out + _SHIFTS, out + _SHIFTS + 2 * moving
    if total > until:
        return start
    for j in range(2 * moving):
        slopes[j] = 0.0
    for side in range(2):
        way, end = 1.0 - 2 * side, table[1 - side]
        n, term, depth = start, 1.0, 0  # the true term is `term / _RESCALE**depth`
        for j in range(2 * moving):
            running[j] = 0.0
        while n != end:
            _steps(table, shifts, pairs, exponent, n - side, way, ratios, top, bottom)
            count, product, added = min(float(_BLOCK), way * (end - n)), 1.0, 0.0
            for k in range(_BLOCK):
                product *= ratios[k] if k < count else 1.0
                block[k] = term * product if k < count else 0.0
                added += block[k]
            if depth == 0 and added < _RESCALE and term * product > 1 / _RESCALE:
                term *= product
            else:  # a valley, or a higher peak: go one term at a time
                count, term = 1.0, term * ratios[0]
                if not term >= 0:
                    return math.nan
                while depth > 0 and term > 1:
                    term, depth = term / _RESCALE, depth - 1
                if term > _RESCALE:
                    return n + way
                if term < 1 / _RESCALE:
                    term, depth = term * _RESCALE, depth + 1
                for k in range(_BLOCK):
                    block[k] = 0.0
                block[0] = added = term if depth == 0 else 0.0
            if total + added > until:
                for k in range(int(count)):
                    n, total = n + way, total + block[k]
                    if total > until:
                        break
                return n
            for k in range(_BLOCK):
                offset = n - start + way * (k + 1)
                mean, square = mean + block[k] * offset, square + block[k] * offset * offset
            for j in range(2 * moving):
                column = j if j < moving else pairs + j - moving
                weight = (way if j < moving else -way) * table[2 + 2 * pairs + column % pairs]
                own, slope = running[j], slopes[j]
                for k in range(int(count)):
                    own += weight / (table[2 + column] * (n - side + way * k) + shifts[column])
                    slope += block[k] * own
                running[j], slopes[j] = own, slope
            n, total, terms = n + way * count, total + added, terms + count
            size = term if depth == 0 else 1 / _RESCALE
            if n != end and size < _ROUNDING * total:
                if side == 0:
                    r = _extreme_ratio(table, shifts, pairs, exponent, n, min(end - 1, _FAR), True)
                else:
                    r = 1 / _extreme_ratio(table, shifts, pairs, exponent, end, n - 1, False)
                if term == 0 or size * r < (1 - r) * _ROUNDING * total:
                    break
            if terms > most:
                return math.nan
    out[_LOG_SUM], out[_TERMS] = math.log(total), terms
    out[_MEAN], out[_SQUARE] = mean / total, (square + 2 * start * mean) / total
    for j in range(2 * moving):
        slopes[j] /= total
    return -math.inf


@kernel
def _sum(
    table: Doubles,
    shifts: Doubles,
    pairs: int,
    moving: int,
    exponent: tuple,
    most: float,
    out: Doubles,
) -> bool:
    """Fill `out`, and say whether the sum was found within `most` terms."""
    n = _mode(table, shifts, pairs, exponent)
    if n >= _LARGEST:
        return False
    walked = 0.0
    while math.isfinite(n) and walked <= most:
        out[_START] = n
        n = _walk(table, shifts, pairs, moving, exponent, most, math.inf, out)
        walked += abs(n - out[_START]) + _BLOCK
    return n == -math.inf


@export
def sum_series(
    slope: Doubles,
    curve: Doubles,
    shifts: Doubles,
    table: Doubles,
    rows: int,
    pairs: int,
    moving: int,
    most: int,
    out: Doubles,
) -> None:
    """If one row has no sum, no row gets one: the density is zero, and they would be slow."""
    width, found = _SHIFTS + 4 * moving, True
    for i in range(rows):
        own, exponent, row = (
            table + i * (2 + 3 * pairs),
            (slope[i], curve[i], math.exp(slope[i])),
            out + i * width,
        )
        found = found and _sum(own, shifts + 2 * i * pairs, pairs, moving, exponent, most, row)
        if not found:
            for j in range(width):
                row[j] = 0.0
            row[_START], row[_LOG_SUM], row[_TERMS] = own[0], -math.inf, math.inf


@export
def draw_series(
    work: Memory,
    slope: Doubles,
    curve: Doubles,
    shifts: Doubles,
    table: Doubles,
    uniform: Doubles,
    rows: int,
    pairs: int,
    most: int,
    alarm: int,
    out: Doubles,
) -> int:
    """By inversion. If a row has no sum, the status is that of `alarm(work)`, or 1 without one."""
    row = stack(_SHIFTS)
    for i in range(rows):
        own, exponent, ab = (
            table + i * (2 + 3 * pairs),
            (slope[i], curve[i], math.exp(slope[i])),
            shifts + 2 * i * pairs,
        )
        if not _sum(own, ab, pairs, 0, exponent, most, row):
            return call_status(alarm, (work,)) if alarm else 1
        n = _walk(own, ab, pairs, 0, exponent, most, uniform[i] * math.exp(row[_LOG_SUM]), row)
        out[i] = n if math.isfinite(n) else row[_START]  # rounding can leave the total just short
    return 0
