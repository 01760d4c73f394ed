"""Learning the metric from the positions and gradients of warm-up draws.

The metric Σ minimises the Fisher divergence to a standard normal: Σ Cov(g) Σ = Cov(x)
(Seyboldt, Carlson and Carpenter). For a Gaussian that is exact after a handful of draws, however
badly they mix. The diagonal is fitted first, and then a few directions of what remains.
"""

from __future__ import annotations

import math

from ppl.native.eigen import decompose
from ppl.native.kernel import Doubles, Record, inlined, kernel
from ppl.native.lanes import load, splat, store
from ppl.native.struct import LANES
from ppl.native.vectors import add_scaled, assign_scaled, clear, combine, dot

# Up to this size every direction is examined; beyond it, those of the largest misfit.
SMALL = 32
NEW_DIRECTIONS = 8  # examined in a fit, beyond twice those that were kept
ITERATIONS = 2


@kernel
def remember(state: Record, draw: Doubles) -> None:
    """Add a gradient, and the position that follows it in memory, to both windows."""
    length = 2 * state.width
    for window in range(2):
        state.counts[window] += 1
        share = splat(1.0 / state.counts[window])
        mean = state.moments + 2 * window * length
        squares = mean + length
        for i in range(0, length, LANES):
            gap = load(draw, i) - load(mean, i)
            store(mean, i, load(mean, i) + share * gap)
            store(squares, i, load(squares, i) + gap * (load(draw, i) - load(mean, i)))
    if state.capacity:
        assign_scaled(state.history + state.stored % state.capacity * length, 1.0, draw, length)
        state.stored += 1


@kernel
def forget_older_window(state: Record) -> None:
    length = 4 * state.width
    assign_scaled(state.moments, 1.0, state.moments + length, length)
    clear(state.moments + length, length)
    state.counts[0], state.counts[1] = state.counts[1], 0


@kernel
def fit_scale(state: Record) -> None:
    of_gradient, of_position = state.moments + 2 * state.width, state.moments + 3 * state.width
    for i in range(state.size):
        scale = math.sqrt(math.sqrt(of_position[i] / of_gradient[i]))
        if 0 < scale < math.inf:
            state.scale[i] = scale


@kernel
def _recall(state: Record, age: int) -> None:
    """Put a past gradient and position, centred and scaled, in the two temporary vectors."""
    width, out = state.width, state.temporary
    draw = state.history + (state.stored - 1 - age) % state.capacity * 2 * width
    scale, mean = state.scale, state.moments
    for i in range(0, width, LANES):
        store(out, i, (load(draw, i) - load(mean, i)) * load(scale, i))
        store(out, width + i, (load(draw, width + i) - load(mean, width + i)) / load(scale, i))


@kernel
def _orthonormalise(rows: Doubles, count: int, width: int) -> None:
    """Gram-Schmidt. A row that adds nothing new becomes zero."""
    for i in range(count):
        row = rows + i * width
        before = dot(row, row, width)
        for j in range(i):
            add_scaled(row, -dot(row, rows + j * width, width), rows + j * width, width)
        after = dot(row, row, width)
        assign_scaled(row, 1 / math.sqrt(after) if after > 1e-12 * before else 0.0, row, width)


@kernel
def _find_misfit(state: Record, basis: Doubles, k: int, n: int) -> None:
    """The k leading principal directions of position + gradient, by subspace iteration.

    That sum is zero wherever the scaled posterior is standard normal, so that sampling noise
    does not hide the directions that are too wide or too narrow, even with few draws.
    """
    width, misfit, trial = state.width, state.temporary, state.directions
    for j in range(min(state.rank, k), k):
        _recall(state, j * n // k)
        add_scaled(misfit, 1.0, misfit + width, width)
        assign_scaled(trial + j * width, 1.0, misfit, width)
    for _ in range(ITERATIONS):
        _orthonormalise(trial, k, width)
        clear(basis, k * width)
        for age in range(n):
            _recall(state, age)
            add_scaled(misfit, 1.0, misfit + width, width)
            for j in range(k):
                add_scaled(basis + j * width, dot(trial + j * width, misfit, width), misfit, width)
        assign_scaled(trial, 1.0, basis, k * width)
    _orthonormalise(basis, k, width)


@kernel
def _add_outer(matrix: Doubles, factor: float, row: Doubles, k: int, width: int) -> None:
    for i in range(k):
        add_scaled(matrix + i * width, factor * row[i], row, width)


@kernel
def _geometric_mean(f: Doubles, c: Doubles, k: int, width: int, floor: float) -> bool:
    """Overwrite `f` with the solution Σ of Σ f Σ = c. Three matrices' room follows `c`."""
    square = width * width
    root, vectors, f_values = c + square, c + 2 * square, c + 3 * square
    values, scratch = f_values + width, f_values + 2 * width
    if not decompose(f, f_values, root, k, width, scratch):
        return False
    for i in range(k):
        f_values[i] = max(f_values[i], floor)
        assign_scaled(root + i * width, math.sqrt(f_values[i]), root + i * width, width)
    # With f = R'R, Σ = R⁻¹ sqrt(R c R') R'⁻¹.
    for i in range(k):
        combine(scratch, root + i * width, c, k, width)
        for j in range(i + 1):
            f[i * width + j] = f[j * width + i] = dot(scratch, root + j * width, width)
    if not decompose(f, values, vectors, k, width, scratch):
        return False
    clear(f, square)
    for i in range(k):
        for j in range(k):
            vectors[i * width + j] /= f_values[j]
        combine(scratch, vectors + i * width, root, k, width)
        _add_outer(f, math.sqrt(max(values[i], floor * floor)), scratch, k, width)
    return True


@inlined
def _worth_keeping(state: Record, variance: float) -> bool:
    return 0 < variance < 1 / state.cutoff or state.cutoff < variance < math.inf


@kernel
def fit_directions(state: Record) -> None:
    """Refit `directions` and `stretch`, after `fit_scale`. A failed fit leaves none."""
    size, width, n = state.size, state.width, min(state.counts[0], state.capacity)
    k = min(2 * state.rank + NEW_DIRECTIONS, n - 1, state.max_rank)
    is_whole = state.max_rank == size and (size <= SMALL or 4 * k > 3 * size)
    basis = state.scratch
    if is_whole:
        k = size
    else:
        _find_misfit(state, basis, k, n)
    state.rank = 0

    short = k + -k % LANES
    square = short * short
    f = basis + state.max_rank * width
    c, projected = f + square, f + 2 * square
    clear(f, 3 * square)
    for age in range(n):
        _recall(state, age)
        for which in range(2):
            row = state.temporary + which * width
            if not is_whole:
                for j in range(k):
                    projected[j] = dot(basis + j * width, row, width)
                row = projected
            _add_outer(f + which * square, 1.0, row, k, short)
    # Directions that the draws have not explored come out with variance 1.
    floor = 1e-5 if n <= 2 * k else 1e-8
    for i in range(k):
        f[i * short + i] += floor
        c[i * short + i] += floor
    vectors, variances = c, c + square
    if not (
        _geometric_mean(f, c, k, short, floor)
        and decompose(f, variances, vectors, k, short, variances + short)
    ):
        return

    for j in range(k):
        if _worth_keeping(state, variances[j]):
            direction = state.directions + state.rank * width
            if is_whole:
                assign_scaled(direction, 1.0, vectors + j * short, width)
            else:
                combine(direction, vectors + j * short, basis, k, width)
            state.stretch[state.rank] = math.sqrt(variances[j]) - 1
            state.rank += 1


@kernel
def form_matrix(state: Record) -> None:
    """Multiply the directions out, where that makes them cheaper to apply."""
    size, width = state.size, state.width
    if 2 * state.rank >= size:
        clear(state.matrix, size * width)
        for i in range(size):
            state.matrix[i * width + i] = 1.0
        for j in range(state.rank):
            _add_outer(state.matrix, state.stretch[j], state.directions + j * width, size, width)
