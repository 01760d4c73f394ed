"""Rejection sampling: exact, independent draws from an unnormalised density."""

from __future__ import annotations

import math
import numbers
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ppl.common.seeds import RandomSeed, generator
from ppl.distributions import Distribution
from ppl.graph import Expr

MAX_DRAW_BYTES = 2**33
MAX_PROPOSALS = 10**8  # or 1,000 for each draw, if that is more

_PILOT = 10_000
_BATCH_ELEMENTS = 2**20
_MARGIN = 1e-3  # added to a bound that was found numerically
_CLIMBERS, _TRIES, _CLIMBS = 16, 32, 40


@dataclass(frozen=True)
class RejectionResult:
    """The accepted `draws`, the share of proposals accepted, and the log-bound that was used."""

    draws: np.ndarray
    acceptance_rate: float
    log_bound: float


def rejection_sample(
    logp: Callable[[np.ndarray], Any],
    proposal: Any,
    draws: int,
    log_bound: float | None = None,
    random_seed: RandomSeed = None,
) -> RejectionResult:
    """Draw from the density proportional to `exp(logp)` by thinning draws from `proposal`.

    `logp` maps an array of points, one for each row, to their log-densities. `proposal` is a frozen
    SciPy distribution or a `.dist(...)`. `log_bound` must be at least `logp(x) - log q(x)`
    everywhere, and is found numerically if left out. A bound that proves too low, or a hopeless
    acceptance rate, is a ValueError.

    >>> coin = lambda p: 21 * np.log(p) + 51 * np.log1p(-p)
    >>> result = pm.rejection_sample(coin, pm.Beta.dist(2, 4), 1000, random_seed=1)
    """
    if not isinstance(draws, numbers.Real) or not 1 <= draws < math.inf or draws % 1:
        raise ValueError(f"draws must be a whole number, 1 or more, but is {draws!r}.")
    if log_bound is not None and not math.isfinite(log_bound):
        raise ValueError(f"log_bound must be finite, but is {log_bound!r}.")
    draws = int(draws)
    ratio = _Ratio(logp, proposal, generator(random_seed))
    if draws * 8 * ratio.event_size > MAX_DRAW_BYTES:
        raise ValueError(f"{draws:,} draws need more than {MAX_DRAW_BYTES >> 30} GiB.")

    points, values = ratio.explore()
    ratio.check_support(points)
    for _ in range(5):
        peak, height = ratio.climb(points, values)
        if log_bound is not None and height > log_bound:
            raise ValueError(
                f"log_bound={log_bound:.6g} is too low: logp minus the proposal's log-density is "
                f"{height:.6g} at {peak}, so the draws would be biased. Raise it or leave it out; "
                "if no bound is high enough, the proposal needs heavier tails."
            )
        bound = height + _MARGIN if log_bound is None else float(log_bound)
        outcome = _thin(ratio, draws, bound, peak, height)
        if isinstance(outcome, RejectionResult):
            return outcome
        points, values = outcome  # these top the bound, so every draw made under it is dropped
    raise ValueError(
        "No bound was found: proposals keep exceeding each one tried. Give log_bound, or use a "
        "proposal that is closer to the target and has heavier tails."
    )


def _thin(
    ratio: _Ratio, draws: int, bound: float, peak: np.ndarray, height: float
) -> RejectionResult | tuple[np.ndarray, np.ndarray]:
    """The result, or else a batch of proposals that breaks the bound."""
    kept: list[np.ndarray] = []
    accepted = proposed = 0
    budget = max(MAX_PROPOSALS, 1000 * draws)
    while accepted < draws:
        wanted = 1.2 * (draws - accepted) * (proposed + 1) / (accepted + 1)
        points, values = ratio.propose(int(max(wanted, _PILOT)))
        if values.max() > bound:
            return points, values
        kept.append(points[bound - values < ratio.rng.standard_exponential(values.size)])
        accepted, proposed = accepted + len(kept[-1]), proposed + values.size
        best_rate = (accepted + 4 * math.sqrt(accepted) + 4) / proposed
        if accepted < draws and (draws / best_rate > budget or best_rate < 1e-6):
            cause = (
                f"log_bound={bound:.6g} is far above the largest log-ratio found, {height:.6g}."
                if bound > height + 3
                else f"The log-ratio of target to proposal reaches {height:.6g} at {peak}: the "
                "proposal misses the target's mass or has lighter tails, so the ratio may be "
                "unbounded. Use a proposal that is closer and heavier-tailed, or pm.sample."
            )
            raise ValueError(
                f"The acceptance rate is hopeless: {accepted:,} of {proposed:,} proposals were "
                f"accepted, so {draws:,} draws would take too long. {cause}"
            )
    return RejectionResult(np.concatenate(kept)[:draws], accepted / proposed, bound)


class _Ratio:
    """The log-ratio of target to proposal, and the search for its maximum."""

    def __init__(self, logp: Callable[..., Any], proposal: Any, rng: np.random.Generator) -> None:
        if not callable(logp):
            raise TypeError(f"logp must be a function of an array of points, not {logp!r}.")
        self.logp, self.rng = logp, rng
        self.log_q: Callable[..., Any]
        if isinstance(proposal, Distribution):
            self.draw = lambda n: proposal.random(size=n, random_seed=rng)
            self.log_q = proposal.logp
        elif hasattr(proposal, "rvs") and not callable(proposal):
            shape = np.shape(proposal.rvs(random_state=rng))
            elementwise = hasattr(proposal, "dist")  # there `size` includes the parameters' shape
            self.draw = lambda n: proposal.rvs((n, *shape) if elementwise else n, random_state=rng)
            self.log_q = proposal.logpmf if hasattr(proposal, "logpmf") else proposal.logpdf
            if type(proposal).__name__.startswith(("dirichlet_frozen", "wishart", "invwishart")):
                self.log_q = lambda x: proposal.logpdf(np.moveaxis(x, 0, -1))  # points go last
        else:
            raise TypeError(
                "proposal must be a frozen SciPy distribution, such as scipy.stats.norm(0, 2), "
                f"or a distribution such as pm.Normal.dist(0, 2), not {proposal!r}."
            )
        self.event_size = self.draw(2)[0].size
        self.batch = max(_BATCH_ELEMENTS // self.event_size, 16)

    def propose(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        points = self.draw(min(count, self.batch))
        values = self._at(points, self._log_q(points))
        for bad in np.flatnonzero(np.isnan(values))[:1]:
            raise ValueError(f"logp is NaN at {points[bad]}. Return -inf where the density is 0.")
        return points, values

    def explore(self) -> tuple[np.ndarray, np.ndarray]:
        """A batch of proposals in which the target is not everywhere zero."""
        tried = 0
        while tried < 2 * self.batch:
            points, values = self.propose(max(_PILOT, 4 * tried))
            if values.max() > -np.inf:
                return points, values
            tried += values.size
        raise ValueError(
            f"The acceptance rate is hopeless: logp is -inf at all of {tried:,} proposals. "
            "The proposal must cover the target's support."
        )

    def climb(self, points: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, float]:
        """The highest point found by random search from the best proposals, and its height.

        Steps are differences of two proposals, at every scale, so they reach edges and far tails
        and keep to any subspace that the proposal lies in.
        """
        top = np.argsort(-values)[:_CLIMBERS]
        best, heights = points[top], values[top]
        climber = np.arange(top.size)
        for turn in range(_CLIMBS):
            # Ever finer steps close in on a pole, where the ratio has no bound.
            steps = self._steps(points, (top.size, _TRIES), smallest=-4 - turn // 2)
            tries = (best[:, None] + steps).reshape(-1, *points.shape[1:])
            log_q = self._log_q(tries)
            inside = np.isfinite(log_q)
            found = np.full(len(tries), -np.inf)
            if inside.any():
                found[inside] = np.fmax(self._at(tries[inside], log_q[inside]), -np.inf)
            winner = climber * _TRIES + found.reshape(top.size, _TRIES).argmax(axis=1)
            better = found[winner] > heights
            best[better], heights[better] = tries[winner[better]], found[winner[better]]
        peak, height = best[heights.argmax()], float(heights.max())
        if height == np.inf:
            raise ValueError(
                f"The ratio of target to proposal is unbounded at {peak}, so no bound exists."
            )
        return peak, height

    def check_support(self, points: np.ndarray) -> None:
        """Refuse a proposal that cuts off weight, unless `logp` is no density beyond it."""
        near, steps = points[:256], self._steps(points, (len(points[:256]),), smallest=-1)
        probes = [x[self._log_q(x) == -np.inf] for x in (near + steps, near + 1000 * steps)]
        try:
            inside, outside, far = (self._at(x, np.zeros(len(x))) for x in (points, *probes))
        except (ValueError, IndexError):
            return
        least = inside.max() + math.log(1e-3)
        if len(missed := probes[0][outside > least]) and np.sum(far > least) <= len(far) / 10:
            raise ValueError(
                f"The target has weight at {missed[0]}, which the proposal never draws. Widen the "
                "proposal, or let logp return -inf where the density is 0."
            )

    def _steps(self, points: np.ndarray, shape: tuple[int, ...], smallest: int) -> np.ndarray:
        first, second = points[self.rng.integers(len(points), size=(2, *shape))]
        scale = 10 ** self.rng.uniform(smallest, 1.5, shape + (1,) * (points.ndim - 1))
        steps = scale * (first - second)
        return np.rint(steps).astype(points.dtype) if points.dtype.kind == "i" else steps

    def _log_q(self, points: np.ndarray) -> np.ndarray:
        try:
            with np.errstate(all="ignore"):
                return _numbers(self.log_q(points)).reshape(len(points), -1).sum(axis=1)
        except (ValueError, np.linalg.LinAlgError):  # SciPy's way to say "outside the support"
            if len(points) == 1:
                return np.array([-np.inf])
            return np.concatenate([self._log_q(part) for part in np.array_split(points, 2)])

    def _at(self, points: np.ndarray, log_q: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            log_p = _numbers(self.logp(points.copy()))
            if log_p.shape != log_q.shape:
                raise ValueError(
                    f"logp must return one value for each point: given shape {points.shape} it "
                    f"returned {log_p.shape}, not {log_q.shape}."
                )
            # Rounding must not pass for a breach of the bound, least of all far out in a tail.
            ratio = log_p - log_q - 1e-12 * (1 + np.abs(log_q))
        # A draw can round onto an edge of the proposal's support; it has probability zero.
        return np.where(np.isfinite(log_q), ratio, -np.inf)


def _numbers(value: Any) -> np.ndarray:
    return np.asarray(value.eval() if isinstance(value, Expr) else value, dtype=float)
