"""R-hat, ESS and MCSE of many parameters at once.

The estimators are those of Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021). Arrays here
are float64 and shaped `(parameters, chains, draws)`; a result has one value for each parameter.
"""

from __future__ import annotations

from functools import cached_property, lru_cache

import numpy as np
from scipy.special import betaincinv, ndtri

FEWEST_DRAWS = 4
# Well-mixed chains need only a few lags, which are cheaper one by one than all by FFT.
DIRECT_LAGS = 14
# The probabilities of one standard deviation either side of a normal's mean.
ONE_SIGMA = (0.1586553, 0.8413447)


class Chains:
    """A batch of parameters. What several statistics share is computed once."""

    def __init__(self, values: np.ndarray) -> None:
        self.values = values
        self.pooled = values.reshape(len(values), -1)

    @cached_property
    def halves(self) -> np.ndarray:
        return split(self.values)

    @cached_property
    def _ranking(self) -> tuple[np.ndarray, np.ndarray]:
        """The halves' values in order, and the flat position that each came from."""
        flat = self.halves.reshape(len(self.values), -1)
        positions = _flat_order(flat)
        return flat.take(positions), positions

    @cached_property
    def ordered(self) -> np.ndarray:
        """All draws, sorted. The halves lack the middle draw of a chain of odd length."""
        if "_ranking" in self.__dict__ and self.halves.size == self.values.size:
            return self._ranking[0]
        return np.sort(self.pooled, axis=1)

    @cached_property
    def scores(self) -> np.ndarray:
        """The rank-normalised split chains."""
        return _normal_scores(*self._ranking).reshape(self.halves.shape)

    def folded_scores(self, centre: np.ndarray | None = None) -> np.ndarray:
        """The rank-normalised distances from `centre`, by default the median: for folded R-hat."""
        ordered, positions = self._ranking
        centre = median(ordered) if centre is None else centre
        # From an infinite centre, the distances would be NaN and so never tie.
        distance = np.abs(ordered - np.where(np.isfinite(centre), centre, 0)[:, None])
        # Two sorted runs, which a stable sort merges in linear time.
        order = _flat_order(distance, kind="stable")
        scores = _normal_scores(distance.take(order), positions.take(order))
        return scores.reshape(self.halves.shape)

    @cached_property
    def squared_deviations(self) -> np.ndarray:
        return np.square(self.values - self.pooled.mean(axis=1)[:, None, None])

    def rank_rhat(self, centre: np.ndarray | None = None) -> np.ndarray:
        return np.fmax(plain_rhat(self.scores), plain_rhat(self.folded_scores(centre)))

    def bulk_ess(self) -> np.ndarray:
        return plain_ess(self.scores)

    def quantile_ess(self, prob: float) -> np.ndarray:
        return plain_ess(self.halves <= quantile(self.ordered, prob)[:, None, None])

    def tail_ess(self, low: float = 0.05, high: float = 0.95) -> np.ndarray:
        return np.minimum(self.quantile_ess(low), self.quantile_ess(high))

    def local_ess(self, low: float, high: float) -> np.ndarray:
        lower, upper = (quantile(self.ordered, prob)[:, None, None] for prob in (low, high))
        return plain_ess((lower <= self.halves) & (self.halves <= upper))

    def mean_ess(self) -> np.ndarray:
        return plain_ess(self.halves)

    def sd_ess(self) -> np.ndarray:
        return plain_ess(split(self.squared_deviations))

    def mad_ess(self) -> np.ndarray:
        distance = np.abs(self.values - median(self.ordered)[:, None, None])
        return plain_ess(split(distance <= np.median(distance, axis=(1, 2), keepdims=True)))

    def mean_mcse(self) -> np.ndarray:
        variance = self.squared_deviations.sum(axis=(1, 2)) / (self.pooled.shape[1] - 1)
        return np.sqrt(variance / self.mean_ess())

    def sd_mcse(self) -> np.ndarray:
        """The MCSE of the standard deviation, by the delta method."""
        squares = self.squared_deviations.reshape(self.pooled.shape)
        return np.sqrt(squares.var(axis=1) / self.sd_ess() / squares.mean(axis=1) / 4)

    def quantile_mcse(self, prob: float) -> np.ndarray:
        """A quantile's MCSE: half the span of the order statistics within one sd of its rank."""
        ess, size = self.quantile_ess(prob), self.pooled.shape[1]
        low, high = (betaincinv(ess * prob + 1, ess * (1 - prob) + 1, p) for p in ONE_SIGMA)
        first = np.floor(np.fmax(low * size - 1, 0)).astype(int)
        last = np.ceil(np.fmin(high * size - 1, size - 1)).astype(int)
        rows = np.arange(len(ess))
        return (self.ordered[rows, last] - self.ordered[rows, first]) / 2

    def is_usable(self, fewest_chains: int = 1) -> np.ndarray:
        """Whether a parameter has enough chains and draws for a diagnostic, and no NaN."""
        _, chains, draws = self.values.shape
        enough = chains >= fewest_chains and draws >= FEWEST_DRAWS
        return enough & ~np.isnan(self.pooled).any(axis=1)


def split(values: np.ndarray) -> np.ndarray:
    """Split chains: each as two, so that a drift within a chain shows as a difference."""
    parameters, chains, draws = values.shape
    if draws % 2:
        values = np.delete(values, draws // 2, axis=2)
    return values.reshape(parameters, 2 * chains, draws // 2)


def median(ordered: np.ndarray) -> np.ndarray:
    size = ordered.shape[1]
    return (ordered[:, (size - 1) // 2] + ordered[:, size // 2]) / 2


def quantile(ordered: np.ndarray, prob: float) -> np.ndarray:
    """The linearly interpolated quantile of each sorted row."""
    size = ordered.shape[1]
    rank = size * prob + (1 - prob)
    below = int(min(max(rank, 1), size - 1))
    weight = rank - below
    return (1 - weight) * ordered[:, below - 1] + weight * ordered[:, below]


def plain_rhat(values: np.ndarray) -> np.ndarray:
    """The Gelman-Rubin R-hat of the chains as given."""
    draws = values.shape[2]
    means = values.mean(axis=2)
    centred = (values - means[:, :, None]).reshape(len(values), -1)
    within = np.vecdot(centred, centred) / (values.shape[1] * (draws - 1))
    return np.sqrt(means.var(axis=1, ddof=1) / within + (draws - 1) / draws)


def plain_ess(values: np.ndarray) -> np.ndarray:
    """The effective size of the chains as given. A constant counts in full, as in ArviZ."""
    _, chains, draws = values.shape
    size = chains * draws
    highest, lowest = (f(values, axis=(1, 2)).astype(float) for f in (np.max, np.min))
    is_constant = highest - lowest < 1e-15 * np.abs(highest) + np.finfo(float).tiny
    values = values.astype(float, copy=False)
    means = values.mean(axis=2)
    centred = values - means[:, :, None]
    between = means.var(axis=1, ddof=1) if chains > 1 else np.zeros(len(values))

    lags = range(min(DIRECT_LAGS, draws))
    products = [np.vecdot(centred[:, :, lag:], centred[:, :, : draws - lag]) for lag in lags]
    time, settled = _correlation_time(np.array(products).sum(axis=2).T / size, between, draws)
    slow = ~settled & ~is_constant
    if slow.any():
        covariances = autocovariance(centred[slow], pool=True)
        time[slow], _ = _correlation_time(covariances, between[slow], draws)
    return np.where(is_constant, size, size / np.maximum(time, 1 / np.log10(size)))


def autocovariance(centred: np.ndarray, pool: bool = False) -> np.ndarray:
    """All lags along the last axis, with divisor n; averaged over the chains if `pool`."""
    draws = centred.shape[-1]
    padded = 1 << (2 * draws - 1).bit_length()
    spectrum = np.fft.rfft(centred, padded)
    power = np.square(spectrum.real) + np.square(spectrum.imag)
    return np.fft.irfft(power.mean(axis=-2) if pool else power, padded)[..., :draws] / draws


def _correlation_time(
    covariances: np.ndarray, between: np.ndarray, draws: int
) -> tuple[np.ndarray, np.ndarray]:
    """The integrated autocorrelation time (Geyer), and whether these lags were enough for it."""
    variance = covariances[:, :1]
    rho = 1 - (variance * draws / (draws - 1) - covariances) / (variance + between[:, None])
    rho[:, 0] = 1
    last_pair = max((draws - 3) // 2, 0)
    count = min(last_pair + 1, rho.shape[1] // 2)
    pairs = rho[:, 0 : 2 * count : 2] + rho[:, 1 : 2 * count : 2]
    ends = ~(pairs > 0)
    settled = ends.any(axis=1) | (count > last_pair)
    ends[:, -1] = True
    rows, end = np.arange(len(rho)), ends.argmax(axis=1)
    total = np.minimum.accumulate(pairs, axis=1).sum(axis=1, where=np.arange(count) < end[:, None])
    even, final_pair = rho[rows, 2 * end], pairs[rows, end]
    time = 2 * total - 1 + np.where((even > 0) | (final_pair >= 0), even, 0)
    return np.where(np.isnan(final_pair), np.nan, time), settled


def _flat_order(rows: np.ndarray, kind: str | None = None) -> np.ndarray:
    """Each row's argsort as positions in the flat array, where `take` is several times faster."""
    order = rows.argsort(axis=1, kind=kind)  # type: ignore[arg-type]
    order += np.arange(0, rows.size, rows.shape[1])[:, None]
    return order


@lru_cache(maxsize=1)
def _score_table(size: int) -> np.ndarray:
    """Blom's normal scores for the ranks 1, 1.5, 2, ... `size`: ties take half ranks."""
    return ndtri((np.arange(2, 2 * size + 1) / 2 - 3 / 8) / (size + 1 / 4))


def _normal_scores(ordered: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """The score of each sorted value, put back at its flat position."""
    size = ordered.shape[1]
    table = _score_table(size)
    scores = np.empty(ordered.size)
    scores[positions] = table[::2]
    repeats = np.zeros(ordered.shape, dtype=bool)
    np.equal(ordered[:, 1:], ordered[:, :-1], out=repeats[:, 1:])
    tied = np.flatnonzero(repeats)
    if len(tied):
        starts = np.flatnonzero(np.diff(tied, prepend=-1) > 1)
        lengths = np.diff(starts, append=len(tied))
        first = tied[starts] - 1
        shared = table[2 * (first % size) + lengths]
        scores[positions.take(first)] = shared
        scores[positions.take(tied)] = np.repeat(shared, lengths)
    return scores
