"""n-step distributions and mixing times."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from scipy.sparse import csr_array

MAX_SQUARED_STATES = 3000
MAX_WORK = 5e9  # transitions followed when stepping a distribution one step at a time
_STEP_OVERHEAD = 5000  # the cost of a call, in transitions


def after(matrix: csr_array, weights: np.ndarray, steps: int, period: int) -> np.ndarray:
    """The distribution after that many steps."""
    size = weights.size
    step_cost = matrix.nnz + size + _STEP_OVERHEAD
    if _can_square(matrix) and steps * step_cost > size**3 * steps.bit_length() / 20:
        power = matrix.toarray()
        while steps:
            if steps & 1:
                weights = weights @ power
            steps, power = steps >> 1, _square(power)
        return weights
    stride = period * max(1, 64 // period)
    earlier = weights
    for done, current in enumerate(_walk(matrix, weights)):
        if done == steps:
            return current
        if done and done % stride == 0:
            # No later stride changes it more than this one, which bounds what is skipped.
            change = np.abs(current - earlier).sum()
            if change * ((steps - done) // stride) < 1e-12 or _unchanged(current, earlier):
                return after(matrix, current, (steps - done) % period, period)
            earlier = current
    raise ValueError(
        f"The distribution is still changing after {done:,} steps, the limit for a sparse chain "
        f"of this size, and {steps:,} were asked for. stationary() gives the long run."
    )


def mixing_time(
    matrix: csr_array, limit: np.ndarray, epsilon: float, start: np.ndarray | None
) -> int:
    """The first time at which the distance to `limit` is at most epsilon; it never grows."""

    def mixed(rows: np.ndarray) -> bool:
        return bool(np.abs(rows - limit).sum(axis=-1).max() / 2 <= epsilon)

    if not _can_square(matrix):
        if start is None:
            raise ValueError(
                f"The worst start among {limit.size:,} states needs a dense matrix (the limit is "
                f"{MAX_SQUARED_STATES:,} states). Pass start= for the mixing time from one."
            )
        for done, current in enumerate(_walk(matrix, start)):
            if mixed(current):
                return done
        raise ValueError(
            f"The chain has not mixed after {done:,} steps, the limit for its size; its distance "
            f"from the stationary distribution is still {np.abs(current - limit).sum() / 2:.3g}."
        )

    rows = np.eye(limit.size) if start is None else start
    if mixed(rows):
        return 0
    powers = [matrix.toarray()]
    while not mixed(powers[-1] if start is None else start @ powers[-1]):
        if len(powers) > 62:
            raise ValueError(f"The chain is not within {epsilon} of stationary after 2**62 steps.")
        powers.append(_square(powers[-1]))
    unmixed = 0
    for exponent in reversed(range(len(powers) - 1)):
        later = rows @ powers[exponent]
        if not mixed(later):
            rows, unmixed = later, unmixed + 2**exponent
    return unmixed + 1


def _can_square(matrix: csr_array) -> bool:
    return matrix.shape[0] <= MAX_SQUARED_STATES or matrix.nnz > matrix.shape[0] ** 2 / 10


def _square(power: np.ndarray) -> np.ndarray:
    squared = power @ power
    squared[squared < 1e-150] = 0.0  # products of these would be subnormal, and very slow
    return squared / squared.sum(axis=1, keepdims=True)  # or rounding doubles at each squaring


def _unchanged(current: np.ndarray, earlier: np.ndarray) -> bool:
    return bool(np.all(np.abs(current - earlier) <= 1e-14 * current))


def _walk(matrix: csr_array, weights: np.ndarray) -> Iterator[np.ndarray]:
    transposed = matrix.T.tocsr()
    for _ in range(int(MAX_WORK / (matrix.nnz + weights.size + _STEP_OVERHEAD))):
        yield weights
        weights = transposed @ weights
