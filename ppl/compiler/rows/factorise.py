"""QR factors of weighted data: few rows with the same sums of squares and products as many.

Only orthogonal steps are taken, never `X.T @ X`, so a residual stays accurate when the fit is
nearly perfect or the columns are collinear.
"""

from __future__ import annotations

import contextlib
from collections.abc import Sequence

import numpy as np

from ppl.compiler.rows.groups import Groups
from ppl.native import single_threaded_blas

_BLOCK_ROWS = 2048
# Elements from which BLAS may use threads, and round by their number. Holding it to one costs
# more than all the rest of a small model's compilation.
_THREADED_BLAS = 8000
_ROUNDING = np.finfo(float).eps


def centred_factor(
    columns: Sequence[np.ndarray], weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The columns' weighted means, and an `R` for which `R.T @ R` is their scatter about those."""
    # A shift by one of the rows is exact for data far from zero, and for constant columns.
    heaviest = np.argmax(weights)
    means = np.array([column[heaviest] for column in columns], float)
    varying = [j for j, column in enumerate(columns) if (column != means[j]).any()]
    triangle = np.zeros((0, 1 + len(varying)))
    step = max(_BLOCK_ROWS, 4 * len(varying))
    may_start_threads = len(weights) * triangle.shape[1] >= _THREADED_BLAS
    with single_threaded_blas() if may_start_threads else contextlib.nullcontext():
        for start in range(0, len(weights), step):
            root, done = np.sqrt(weights[start : start + step]), len(triangle)
            block = np.empty((done + len(root), triangle.shape[1]), order="F")
            block[:done], block[done:, 0] = triangle, root
            for i, j in enumerate(varying, 1):
                np.subtract(columns[j][start : start + step], means[j], out=block[done:, i])
            block[done:, 1:] *= root[:, None]
            triangle = np.asarray(np.linalg.qr(block, mode="r"))
    means[varying] += triangle[0, 1:] / triangle[0, 0]
    scatter = np.zeros((len(triangle) - 1, len(columns)))
    scatter[:, varying] = triangle[1:, 1:]
    return means, scatter


def eliminate(
    columns: np.ndarray,
    weights: np.ndarray,
    groups: Groups,
    pivots: Sequence[int],
    centre: bool = True,
) -> tuple[np.ndarray, np.ndarray]:
    """Gram-Schmidt within each group: first the mean is taken out, then each pivot column.

    `columns` has a line for each column, in the order of `groups.rows`, and is left with the
    residuals. Each step gives one new row for each group. Returns those rows and their groups.
    """

    def group_sums(values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values, groups.starts, axis=-1)

    def spread(values: np.ndarray) -> np.ndarray:
        return np.repeat(values, groups.sizes, axis=-1)

    noise = _ROUNDING * np.abs(columns[:-1])  # the last column, the outcome, is never rounded off
    made, owners = [], []
    for pivot in [None, *pivots] if centre else pivots:
        if pivot is None:
            direction = np.ones(len(weights))
        elif (largest := np.abs(columns[pivot]).max()) > 0:
            direction = columns[pivot] / largest
        else:
            continue
        weighted = weights * direction
        norms = group_sums(weighted * direction)
        kept = np.flatnonzero(norms)
        inverse = np.divide(1.0, norms, out=np.zeros(len(norms)), where=norms > 0)
        coefficients = 0.0
        for _ in range(2):  # the second pass removes the rounding of the first
            step = group_sums(columns * weighted) * inverse
            columns -= spread(step) * direction
            coefficients = coefficients + step
        if pivot is not None:
            columns[pivot] = 0.0
        only_noise = np.logical_and.reduceat(np.abs(columns[:-1]) <= noise, groups.starts, axis=1)
        columns[:-1][spread(only_noise)] = 0.0
        made.append((coefficients * np.sqrt(norms)).T[kept])
        owners.append(kept)
    owner = np.concatenate(owners)
    order = np.argsort(owner, kind="stable")
    return np.concatenate(made)[order], owner[order]
