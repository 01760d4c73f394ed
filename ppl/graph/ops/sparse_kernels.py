"""The sparse Cholesky factorisation (left-looking), its adjoint, and triangular solves."""

from __future__ import annotations

import math

from ppl.graph.ops.sparse_state import PATTERN
from ppl.native.kernel import Doubles, Integers, Memory, address_of, export, inlined, record_of
from ppl.native.lanes import load, splat, store
from ppl.native.struct import LANES

as_pattern = record_of(PATTERN)


@export
def fill_in(
    size: int, starts: Integers, columns: Integers, limit: int, work: Integers, out: Integers
) -> int:
    """Count the factor's entries below the diagonal, from the matrix's, which are given by rows.

    They go to `out` as `row * size + column` unless that is null. Counting stops past `limit`.
    """
    parent, visited, count = work, work + size, 0
    for row in range(size):
        parent[row], visited[row] = -1, row
        for entry in range(starts[row], starts[row + 1]):
            column = columns[entry]
            while visited[column] != row:  # up the elimination tree
                if parent[column] < 0:
                    parent[column] = row
                if address_of(out):
                    out[count] = row * size + column
                visited[column], count, column = row, count + 1, parent[column]
        if count > limit:
            break
    return count


@inlined
def _subtract_four(a: Doubles, b: Doubles, c: Doubles, d: Doubles, n: int, out: Doubles) -> None:
    whole = n - n % LANES
    for i in range(0, whole, LANES):
        first = splat(a[0]) * load(a, i) + splat(b[0]) * load(b, i)
        second = splat(c[0]) * load(c, i) + splat(d[0]) * load(d, i)
        store(out, i, load(out, i) - (first + second))
    for i in range(whole, n):
        out[i] -= (a[0] * a[i] + b[0] * b[i]) + (c[0] * c[i] + d[0] * d[i])


@export
def cholesky(matrix: Doubles, memory: Memory, work: Doubles, out: Doubles) -> None:
    pattern = as_pattern(memory)
    entries, total = pattern.entries, pattern.starts[pattern.size]
    for i in range(pattern.size):
        work[i] = 0.0
    for j in range(pattern.size):
        first = pattern.starts[j]
        column, own, length = out + first, pattern.rows + first, pattern.starts[j + 1] - first
        for i in range(length):
            column[i] = matrix[first + i]
        q = pattern.row_starts[j]
        while q < pattern.row_starts[j + 1]:
            a, rows, n = out + entries[q], pattern.rows + entries[q], pattern.lengths[q]
            w = a[0]
            if not pattern.in_supernode[q]:
                for i in range(n):
                    work[rows[i]] += w * a[i]
                q += 1
                continue
            b, c, d = out + entries[q + 1], out + entries[q + 2], out + entries[q + 3]
            x, y, z = b[0], c[0], d[0]
            if n == length:
                _subtract_four(a, b, c, d, n, column)
            else:
                for i in range(n):
                    work[rows[i]] += (w * a[i] + x * b[i]) + (y * c[i] + z * d[i])
            q += 4
        pivot, work[j] = column[0] - work[j], 0.0
        if not pivot > 0:
            for i in range(total):
                out[i] = math.nan
            return
        column[0] = math.sqrt(pivot)
        inverse = 1 / column[0]
        for i in range(1, length):
            column[i], work[own[i]] = (column[i] - work[own[i]]) * inverse, 0.0


@export
def cholesky_adjoint(
    factor: Doubles, cotangent: Doubles, memory: Memory, work: Doubles, out: Doubles
) -> None:
    """The matrix's cotangent from the factor's: the factorisation's loops, run backwards."""
    pattern = as_pattern(memory)
    for i in range(pattern.starts[pattern.size]):
        out[i] = cotangent[i]
    for j in range(pattern.size - 1, -1, -1):
        first = pattern.starts[j]
        inverse, pivot = 1 / factor[first], out[first]
        for p in range(first + 1, pattern.starts[j + 1]):
            out[p] *= inverse
            work[pattern.rows[p]] = out[p]
            pivot -= out[p] * factor[p]
        out[first] = work[j] = 0.5 * pivot * inverse
        for q in range(pattern.row_starts[j], pattern.row_starts[j + 1]):
            entry, total = pattern.entries[q], 0.0
            weight = factor[entry]
            for p in range(entry, entry + pattern.lengths[q]):
                g = work[pattern.rows[p]]
                out[p] -= g * weight
                total += g * factor[p]
            out[entry] -= total


@export
def solve(factor: Doubles, b: Doubles, memory: Memory, transposed: int, out: Doubles) -> None:
    pattern = as_pattern(memory)
    starts, rows = pattern.starts, pattern.rows
    if transposed:
        for j in range(pattern.size - 1, -1, -1):
            total, inverse = b[j], 1 / factor[starts[j]]
            for p in range(starts[j + 1] - 1, starts[j], -1):  # the newest result is needed last
                total -= factor[p] * out[rows[p]]
            out[j] = total * inverse
        return
    for j in range(pattern.size):
        out[j] = b[j]
    for j in range(pattern.size):
        x = out[j] = out[j] * (1 / factor[starts[j]])
        for p in range(starts[j] + 1, starts[j + 1]):
            out[rows[p]] -= factor[p] * x
