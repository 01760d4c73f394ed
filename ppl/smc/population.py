"""One run of sequential Monte Carlo: reweight, resample and move, up to the posterior."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from ppl.model import SamplingError
from ppl.native import Library
from ppl.native.struct import Borrowed, Struct
from ppl.smc import state as layout
from ppl.smc.bridge import Bridge

KERNELS = Library("ppl.smc.kernel")

MAX_STAGES = 2000
MAX_DENSE = 100
SPREADING_MOVES = 4  # of a population that few draws of the prior gave rise to
TARGET_ACCEPT = 0.75
MOST_CORRELATION = 0.1  # with where they were, below which particles have moved enough


@dataclass(frozen=True)
class Settings:
    """The arguments of `sample_smc` that each population needs."""

    draws: int
    n_steps: int
    tune_steps: bool
    p_acc_rate: float
    threshold: float


class Population:
    """Particles of `prior * likelihood**beta`, and the log of its normalising constant.

    `stop[0]` ends the run early; it is set here if a Python function in the model raises.
    """

    def __init__(
        self, bridge: Bridge, settings: Settings, seed: np.random.SeedSequence, stop: np.ndarray
    ) -> None:
        self.bridge, self.settings, self._stop = bridge, settings, stop
        self.rng = np.random.default_rng(seed)
        self.beta, self.log_evidence, self.stages, self.n_possible = 0.0, 0.0, 0, settings.draws
        self.particles, self._first_weights = bridge.draw(self.rng, settings.draws)
        self.densities = np.zeros((settings.draws, 2))
        self._guides = self.particles.copy()
        self._workspaces = [(f, f.new_workspace()) for f in bridge.functions]
        smooth, size = bridge.n_smooth, self.particles.shape[1]
        dense = smooth <= min(MAX_DENSE, settings.draws // 10)
        self._moves = Struct(
            layout.MOVES,
            rng=np.random.SFC64(self.rng.integers(2**63)).state["state"]["state"],
            stop=stop.ctypes.data,
            functions=np.array(
                [[f.address, f.data_address, w.ctypes.data] for f, w in self._workspaces]
            ),
            count=settings.draws,
            size=size,
            n_smooth=smooth,
            n_real=bridge.n_real,
            step_size=max(smooth, 1) ** -0.25,
            dense=dense,
            scale=smooth**2 if dense else smooth,
            guides=Borrowed(self._guides),
            x=size,
            momentum=smooth,
            out=2 * smooth + 2,
        )

    def run(self) -> None:
        """Go from the prior to the posterior."""
        self._call("evaluate", layout.PRIOR)
        is_valid = np.isfinite(self.densities[:, 0]) & np.isfinite(self.particles).all(axis=1)
        if not is_valid.any():
            self._refuse()
        logs = np.where(is_valid, self._first_weights, -np.inf)
        weights = np.exp(logs - logs.max()) if logs.max() > -np.inf else is_valid * 1.0
        if weights.min() < 1:
            self._resample(weights)
        distinct = int(weights.sum() ** 2 / (weights @ weights))
        for _ in range(1 if 4 * distinct > len(weights) else SPREADING_MOVES):
            self._move()
        self._call("evaluate", layout.LIKELIHOOD)
        self.n_possible = min(distinct, int(np.isfinite(self.densities[:, 1]).sum()))
        if not self.n_possible:
            self._refuse()
        while self.beta < 1:
            if self.stages == MAX_STAGES:
                raise SamplingError(
                    f"SMC has not reached the posterior in {MAX_STAGES:,} stages. It may be "
                    "improper, or lie far out in the prior's tails."
                )
            self._temper()
            self._move()
            self.stages += 1

    def _refuse(self) -> None:
        try:
            self.bridge.joint.check_state(self.bridge.states(self.particles[0]))
            cause = ""
        except SamplingError as error:
            cause = " In the first:\n" + "\n".join(str(error).splitlines()[1:-1])
        raise SamplingError(
            f"The model is impossible in all {len(self.particles):,} draws from its prior. Take "
            f"more draws, or give priors that allow the data.{cause}"
        )

    def _call(self, name: str, *arguments: int) -> None:
        KERNELS.function(name)(self._moves.address, self.particles, self.densities, *arguments)
        if self._stop[0]:
            for function, workspace in self._workspaces:
                function.raise_pending(workspace)
            raise Stopped

    def _temper(self) -> None:
        """Adaptive tempering: raise `beta` until the ESS is `threshold` of the live particles."""
        likelihoods = np.where(np.isfinite(self.densities[:, 1]), self.densities[:, 1], -np.inf)
        gaps = likelihoods - likelihoods.max()
        wanted = self.settings.threshold * np.isfinite(gaps).sum()

        def is_gentle(step: float) -> bool:
            weights = np.exp(step * gaps)
            return bool(weights.sum() ** 2 >= wanted * (weights @ weights))

        step = 1 - self.beta
        if is_gentle(step):
            self.beta = 1.0
        else:
            low, high = -700.0, math.log(step)
            for _ in range(18):
                middle = (low + high) / 2
                low, high = (middle, high) if is_gentle(math.exp(middle)) else (low, middle)
            step = math.exp(low)
            self.beta += step
        weights = np.exp(step * gaps)
        self.log_evidence += step * likelihoods.max() + math.log(weights.mean())
        self._resample(weights)

    def _resample(self, weights: np.ndarray) -> None:
        """Systematic resampling, then a shuffle, so that any part of the trace is a fair one."""
        count, edges = len(weights), np.cumsum(weights)
        picks = (np.arange(count) + self.rng.uniform(1e-9, 1 - 1e-9)) * (edges[-1] / count)
        rows = self.rng.permutation(np.searchsorted(edges, picks))
        self.particles, self.densities = self.particles[rows], self.densities[rows]

    def _move(self) -> None:
        """Mutation: MCMC sweeps until the particles are decorrelated from where they were."""
        moves, settings = self._moves, self.settings
        self._guides[:] = self.particles
        moves["beta"] = self.beta
        if moves["n_smooth"]:
            moves["scale"] = _scale(self.particles[:, : moves["n_smooth"]], moves["dense"])
        correlation = _Autocorrelation(self._features())
        for _ in range(settings.n_steps):
            self._call("sweep")
            factor = math.exp(1.5 * (moves["acceptance"] / settings.draws - TARGET_ACCEPT))
            moves["step_size"] = min(max(moves["step_size"] * factor, 1e-4), 1.2)
            moved = (self.particles != self._guides).any(axis=1).mean()
            if (
                settings.tune_steps
                and moved >= settings.p_acc_rate
                and correlation.is_negligible(self._features())
            ):
                break

    def _features(self) -> np.ndarray:
        return np.column_stack([self.particles, self.densities.sum(axis=1), self.densities[:, 1]])


class Stopped(Exception):
    """Another population has failed, or the user has interrupted."""


class _Autocorrelation:
    """The particles' values before a move, with far tails clipped, to measure autocorrelation."""

    def __init__(self, columns: np.ndarray) -> None:
        self._limits = np.quantile(columns, [0.02, 0.98], axis=0, method="nearest")
        self._before = self._standardised(columns)

    def _standardised(self, columns: np.ndarray) -> np.ndarray:
        low, high = self._limits
        clipped = (np.clip(columns, low, high) - low) / np.where(high > low, high - low, 1.0)
        clipped -= clipped.mean(axis=0)
        return clipped / (np.linalg.norm(clipped, axis=0) + 1e-300)

    def is_negligible(self, columns: np.ndarray) -> bool:
        correlations = np.einsum("ij,ij->j", self._before, self._standardised(columns))
        chance = math.sqrt(2 * math.log(columns.shape[1]) / len(columns))
        return bool(correlations.max() < MOST_CORRELATION + chance)


def _scale(x: np.ndarray, dense: bool) -> np.ndarray:
    """The standard deviations or the covariance's Cholesky factor, of all but far outliers."""
    low, middle, high = np.quantile(x, [0.1, 0.5, 0.9], axis=0)
    reach = np.where(high > low, 3 * (high - low), 1e-6 * (1 + abs(middle)))
    z = (x - middle) / reach
    is_inside = (abs(z) < 1).all(axis=1)
    z = z[is_inside] if is_inside.mean() > 0.5 else np.clip(z, -1, 1)
    if not dense:
        return reach * np.maximum(z.std(axis=0), 1e-3)
    covariance = np.atleast_2d(np.cov(z.T, bias=True)) + 1e-12 * np.eye(len(middle))
    return reach[:, None] * np.linalg.cholesky(covariance)
