"""Kernel density estimates (KDE) and histograms of finite draws, as numbers.

arviz-stats has a KDE, but importing it takes seconds, which every first plot would pay.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

_MOST_GRID_POINTS = 2**14
_MOST_UNBINNED_INTEGERS = 120
_MOST_CORNERS, _GRID_SIDE = 1000, 160
_BRIDGING = 0.6  # a kernel this many steps wide leaves a ripple of 0.2%


class Curve(NamedTuple):
    x: np.ndarray
    density: np.ndarray


class Bars(NamedTuple):
    edges: np.ndarray
    density: np.ndarray


def is_discrete(values: np.ndarray) -> bool:
    """Whether the draws are whole numbers, whatever their dtype."""
    if values.dtype.kind in "biu":
        return True
    finite = values[np.isfinite(values)]
    # From 2**52 on, every float is whole.
    return bool(np.all((finite == np.rint(finite)) & (np.abs(finite) < 2.0**52)))


def bulk_range(values: np.ndarray) -> tuple[float, float]:
    """The range of the draws, less outliers so far off that the rest would be one spike."""
    low, high = np.quantile(values, [0.01, 0.99])
    reach = 3 * (high - low)
    near = values[(values >= low - reach) & (values <= high + reach)] if reach > 0 else values
    if near.min() == near.max():
        near = values
    return float(near.min()), float(near.max())


def kde(
    values: np.ndarray, bw: Any = "default", support: tuple[float, float] | None = None
) -> Curve:
    """A Gaussian kernel density estimate of draws that are not all equal.

    It spans `bulk_range` and is reflected at both ends, so that no mass leaks past a bound.
    Smoothing the cosine transform of a fine histogram does just that. Where the `support` is
    known, the estimate tapers off past the draws and is reflected only there.
    """
    from scipy.fft import dct, idct

    low, high = bulk_range(values)
    near = values[(values >= low) & (values <= high)]
    if support is not None:
        reach = (high - low) / 2
        low, high = np.clip(support, (low - reach, high), (low, high + reach))
    span = high - low
    unit = (near - low) / span
    cells = np.minimum((unit * _MOST_GRID_POINTS).astype(np.intp), _MOST_GRID_POINTS - 1)
    cosines = dct(np.bincount(cells, minlength=_MOST_GRID_POINTS) / unit.size)
    width = _bandwidth(unit, cosines, bw) if isinstance(bw, str) else _checked(bw) / span
    width = max(width, 2 / _MOST_GRID_POINTS)

    points = int(np.clip(2 ** math.ceil(math.log2(3 / width)), 512, _MOST_GRID_POINTS))
    damping = np.exp(-0.5 * (np.pi * np.arange(points) * width) ** 2)
    density = idct(cosines[:points] * damping) * points * (unit.size / values.size) / span
    # Cell centres, and the two ends, where a reflected estimate is flat.
    x = np.concatenate([[low], low + (np.arange(points) + 0.5) / points * span, [high]])
    return Curve(x, np.pad(np.maximum(density, 0), 1, mode="edge"))


def mean_curve(curves: Sequence[Curve]) -> Curve:
    """The average of densities, each of which is zero beyond its ends."""
    points = np.unique(np.concatenate([curve.x for curve in curves]))
    x = points[np.unique(np.linspace(0, points.size - 1, 2048).round().astype(int))]
    return Curve(x, np.mean([np.interp(x, *curve, 0, 0) for curve in curves], axis=0))


def _checked(bw: Any) -> float:
    if not isinstance(bw, int | float | np.number) or not 0 < bw < math.inf:
        raise ValueError(
            f"bw must be a positive number, 'default', 'scott' or 'silverman', not {bw!r}."
        )
    return float(bw)


def _bandwidth(unit: np.ndarray, cosines: np.ndarray, rule: str) -> float:
    sd = float(unit.std())
    quartile_sd = float(np.ptp(np.quantile(unit, [0.25, 0.75]))) / 1.34
    silverman = 0.9 * min(sd, quartile_sd or sd)
    if rule != "default":
        factor = {"scott": 1.06 * sd, "silverman": silverman}.get(rule) or _checked(rule)
        return factor * unit.size**-0.2
    # A rejected proposal repeats a draw, which adds nothing but would look like fine structure.
    runs = np.diff(np.flatnonzero(np.diff(unit, prepend=np.inf, append=np.inf)))
    count = max(unit.size**2 / float(np.sum(runs**2.0)), unit.size / 20)
    # Silverman's rule blurs separate modes. The plug-in rule finds them, but takes the noise of
    # correlated draws for modes too, so it counts only where it is far narrower.
    smooth = silverman * count**-0.2
    # Rounding is no structure either: the kernel bridges its step, and nothing finer is sought.
    step = rounding_step(unit, 0.9)
    coarse = cosines[: int(1 / step) + 2] if step else cosines
    return max(min(smooth, 2 * _plug_in_bandwidth(coarse, count, smooth)), _BRIDGING * step)


def rounding_step(values: np.ndarray, share: float = 0.5) -> float:
    """The distance within which `share` of rounded values have a neighbour; 0 if few repeat."""
    distinct, counts = np.unique(values, return_counts=True)
    if not 3 <= distinct.size < 0.9 * values.size:
        return 0.0
    gaps = np.diff(distinct)
    nearest = np.minimum(np.append(gaps, np.inf), np.append(np.inf, gaps))
    weights = np.minimum(counts, values.size / 10)  # one point mass says nothing of the others
    return float(np.quantile(nearest, share, weights=weights, method="inverted_cdf"))


def _plug_in_bandwidth(cosines: np.ndarray, count: float, start: float) -> float:
    """The width that is optimal for the roughness of its own estimate (Sheather and Jones)."""
    cosines = cosines[:4096]
    frequency_squared = (np.pi * np.arange(1, len(cosines))) ** 2
    curvature = 0.5 * (cosines[1:] * frequency_squared) ** 2
    width = start
    for _ in range(20):
        # Their pilot width for a second derivative, scaled as for a normal density.
        pilot = 1.17 * count ** (2 / 35) * width
        roughness = float(curvature @ np.exp(-frequency_squared * pilot**2))
        narrower = (2 * math.sqrt(math.pi) * count * max(roughness, 1e-300)) ** -0.2
        if narrower > 0.98 * width:
            break
        width = narrower
    return width


def bin_edges(values: np.ndarray, discrete: bool, bins: Any = None) -> np.ndarray:
    """Edges over `bulk_range`. Bins of whole or rounded numbers all hold equally many of them."""
    if np.ndim(bins) == 1:
        return np.asarray(bins, dtype=float)
    low, high = bulk_range(values)
    if not discrete or isinstance(bins, str):
        usual = int(np.clip(2 * values.size ** (1 / 3), 5, 60))
        step = rounding_step(values) if bins is None else 0.0
        if step and np.allclose(places := (values - low) / step, places.round(), 0, 0.01):
            levels = round((high - low) / step) + 1
            width = math.ceil(levels / usual)
            return low + step * (width * np.arange(math.ceil(levels / width) + 1) - 0.5)
        return np.histogram_bin_edges(values, usual if bins is None else bins, (low, high))
    count = high - low + 1
    width = math.ceil(count / (bins or (count if count <= _MOST_UNBINNED_INTEGERS else 40)))
    return low - 0.5 + float(width) * np.arange(math.ceil(count / width) + 1)


def histogram(values: np.ndarray, edges: np.ndarray) -> Bars:
    """Density in each bin; for whole numbers, the probability of each."""
    return Bars(edges, np.histogram(values, edges)[0] / values.size / np.diff(edges))


def steps(values: np.ndarray, edges: np.ndarray) -> Curve:
    """The outline of a histogram."""
    heights = histogram(values, edges).density
    return Curve(np.repeat(edges, 2), np.pad(np.repeat(heights, 2), 1))


def outline_between(values: np.ndarray, low: float, high: float, bw: Any = "default") -> Curve:
    """The outline of the distribution between `low` and `high`, down to zero at both."""
    if is_discrete(values):
        return steps(values, bin_edges(values[(values >= low) & (values <= high)], True))
    if low == high:
        return Curve(np.array([low, high]), np.array([0.0, 1.0]))
    grid, density = kde(values, bw)
    low, high = max(low, grid[0]), min(high, grid[-1])
    x = np.r_[low, grid[(grid > low) & (grid < high)], high]
    return Curve(np.pad(x, 1, mode="edge"), np.pad(np.interp(x, grid, density), 1))


def ecdf(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Corners of the empirical distribution function, at a selection of the draws."""
    ordered = np.sort(values)
    picks = np.linspace(0, ordered.size - 1, min(_MOST_CORNERS, ordered.size)).round().astype(int)
    x = np.unique(ordered[picks])
    return np.r_[x[0], x], np.r_[0, np.searchsorted(ordered, x, side="right") / ordered.size]


def kde_2d(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Grids for x and y, and the density at [x, y], reflected at the edges as `kde` is.

    The kernel has the draws' own correlation, so that a narrow ridge stays narrow.
    """
    from scipy.fft import fftfreq, irfft2, rfft2, rfftfreq

    ranges, points = np.array([bulk_range(x), bulk_range(y)]), _GRID_SIDE
    cell = np.ptp(ranges, axis=1) / points
    in_cells = (np.stack([x, y]) - ranges[:, :1]) / cell[:, None]
    in_cells = in_cells[:, np.all((in_cells >= 0) & (in_cells <= points + 1e-6), axis=0)]
    column, row = np.minimum(in_cells.astype(np.intp), points - 1)
    mass = np.bincount(column * points + row, minlength=points**2).reshape(points, points) / x.size

    # Scott's rule, and half a cell more so that the kernel is never finer than the grid.
    kernel = np.cov(in_cells) * column.size ** (-1 / 3) + 0.25 * np.eye(2)
    kernel += np.diag([(_BRIDGING * rounding_step(along)) ** 2 for along in in_cells])
    mirrored = np.pad(mass, (0, points), mode="symmetric")
    u, v = 2 * np.pi * fftfreq(2 * points)[:, None], 2 * np.pi * rfftfreq(2 * points)
    damping = np.exp(-0.5 * (kernel[0, 0] * u**2 + 2 * kernel[0, 1] * u * v + kernel[1, 1] * v**2))
    smooth = np.maximum(irfft2(rfft2(mirrored) * damping)[:points, :points], 0)
    centres = ranges[:, :1] + (np.arange(points) + 0.5) * cell[:, None]
    return centres[0], centres[1], smooth * (mass.sum() / smooth.sum()) / cell.prod()


def enclosing_levels(density: np.ndarray, probabilities: Any) -> np.ndarray:
    """The heights, ascending, above which lie the given shares of a gridded density."""
    descending = np.sort(density, axis=None)[::-1]
    share = np.cumsum(descending)
    return np.unique(descending[np.searchsorted(share / share[-1], probabilities)])
