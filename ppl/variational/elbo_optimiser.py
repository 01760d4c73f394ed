"""Maximising a Gaussian's evidence lower bound (ELBO), on flat vectors."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

import numpy as np

from ppl.common.memory import require_memory
from ppl.native.struct import Borrowed, Struct
from ppl.variational import state as layout
from ppl.variational.optimizers import Optimizer
from ppl.variational.target import KERNELS, Target, shifts, whitened

NEVER = 2**62
SEARCH_PAIRS = 8  # four times as many if each sees only a minibatch
SEARCH_ROUND = 60  # iterations, after which the search measures steps in the scales it has found
CHECK_ROUNDS = 16
ANGLE_SCALE = 0.1


def softplus_inverse(x: np.ndarray) -> np.ndarray:
    return x + np.log(-np.expm1(-x))


class ElboOptimiser:
    """The optimiser of a Gaussian's mean and scale, a vector or a lower triangular matrix."""

    def __init__(
        self,
        target: Target,
        mean: np.ndarray,
        scale: np.ndarray,
        optimizer: Optimizer,
        rng: np.random.Generator,
        pairs: int = 1,
        max_norm: float = math.inf,
    ) -> None:
        self.target, self.rng, self.is_natural = target, rng, optimizer.rule == layout.NATURAL
        self._shape, size, count = scale.shape, mean.size, mean.size + scale.size
        require_memory(8 * count * (5 + optimizer.window))
        plain = 0 if self.is_natural else count
        self._iterate, self._work = KERNELS.function("iterate"), target.work
        self._state = Struct(
            layout.FIT,
            rng=np.random.SFC64([int(rng.integers(2**63)), *target.seeds]).state["state"]["state"],
            function=target.function.address,
            data=target.function.data_address,
            work=Borrowed(self._work),
            given=target.given,
            n_rows=len(target.lengths),
            lengths=target.lengths,
            size=size,
            full=scale.ndim == 2,
            n_parameters=count,
            settle=NEVER,
            pairs=pairs,
            max_norm=max_norm,
            out=2 * size + 2,
            x=2 * size,
            **dict.fromkeys(["noise", "even", "odd"], size),
            **dict.fromkeys(["parameters", "average"], count),
            **dict.fromkeys(["free", "gradient"], plain),
            first=plain or size,
            second=plain * optimizer.window or 2 * size,
            **asdict(optimizer),
        )
        self.move_to(mean, scale)

    def move_to(self, mean: np.ndarray, scale: np.ndarray) -> None:
        if len(self._shape) > scale.ndim:
            scale = np.diag(scale)
        self._state["parameters"] = np.concatenate([mean, scale.ravel()])
        if not self.is_natural:
            self._state["free"] = np.concatenate([mean, unconstrained(scale).ravel()])

    def result(self) -> tuple[np.ndarray, np.ndarray]:
        """The best mean and scale so far."""
        state = self._state
        values = state["average" if state["iteration"] > state["settle"] else "parameters"].copy()
        return values[: state["size"]], values[state["size"] :].reshape(self._shape)

    def plan(self, iterations: int) -> None:
        """Set Polyak averaging, by the default rule, over the second half of so many iterations."""
        if self.is_natural and self._state["iteration"] <= self._state["settle"]:
            self._state["settle"] = self._state["iteration"] + iterations // 2

    def iterate(self, losses: np.ndarray) -> None:
        """Take an iteration for each element of `losses`, and record its loss there."""
        if self._iterate(self._state.address, losses, len(losses)):
            self.target.function.raise_pending(self._work)

    def search(self, iterations: int, record: Callable[[float], bool]) -> None:
        """Get near the optimum with L-BFGS, on a few fixed draws of independent normals.

        Stochastic steps the size of the posterior would take too long to get there from afar.
        `record` gets each iteration's loss, and returns whether to go on.
        """
        from scipy.optimize import minimize

        target = self.target
        noise, given = target.mirrored(self.rng, SEARCH_PAIRS * (4 if target.is_batched else 1))
        noise /= np.sqrt(np.mean(noise**2, axis=0))
        mean, scale = self.result()
        scale, size = scale if scale.ndim == 1 else np.diag(scale), len(mean)
        # Opposite its mode, an angle would gain by spreading around the circle, and stay so. Its
        # scale is held small in the first round.
        held = target.is_angle
        scale, ceiling = np.where(held, np.minimum(scale, ANGLE_SCALE), scale), math.inf

        def moved(step: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            return mean + scale * step[:size], scale * np.exp(step[size:])

        def objective(step: np.ndarray) -> tuple[float, np.ndarray]:
            with np.errstate(all="ignore"):
                centre, width = moved(step)
                out = target.evaluate(centre + width * noise, given)
                entropy = np.log(width).sum() + size * 0.5 * math.log(2 * math.pi * math.e)
                loss, slopes = -out[:, 0].mean() - entropy, out[:, 1:]
                gradient = -np.r_[scale * slopes.mean(0), width * (slopes * noise).mean(0) + 1]
                gradient[size:][held] = 0.0
            if not (loss < ceiling and np.isfinite(gradient).all()):
                return ceiling, np.zeros_like(step)  # the line search cannot back off from inf
            return loss, gradient

        def after_iteration(intermediate_result: Any) -> None:
            nonlocal iterations
            self.move_to(*moved(intermediate_result.x))
            iterations = iterations - 1 if record(intermediate_result.fun) else 0
            if not iterations:
                raise StopIteration

        origin = np.zeros(2 * size)
        for _ in range(20):  # wide draws may overflow
            loss = objective(origin)[0]
            if objective(origin - np.r_[np.zeros(size), np.ones(size)])[0] > loss - 100 * size:
                break
            scale = scale / 5
        self.move_to(mean, scale)
        gain = math.inf
        iterations = iterations - 1 if iterations and math.isfinite(loss) and record(loss) else 0
        options = {"maxiter": SEARCH_ROUND, "ftol": 1e-14, "gtol": 1e-6}
        options["maxcor"] = 60 if size <= 200 else 10  # curvature pays where it costs little
        while iterations and gain > 0.01:
            ceiling = loss + abs(loss) + 1e3
            found = minimize(
                objective,
                origin,
                jac=True,
                method="L-BFGS-B",
                callback=after_iteration,
                options=options,
            )
            (mean, scale), gain, loss = moved(found.x), loss - found.fun, found.fun
            options["maxiter"] *= 2  # a new round forgets the curvature
            if held.any():
                mean = np.where(held, (mean + math.pi) % (2 * math.pi) - math.pi, mean)
                held, gain, ceiling = np.zeros_like(held), math.inf, math.inf
                loss = objective(origin)[0]

    def misfit(self, mean: np.ndarray, scale: np.ndarray) -> np.ndarray:
        """How far each element's gradients are from zero beyond their noise, in posterior units."""
        count = CHECK_ROUNDS * SEARCH_PAIRS
        sums, squares = np.zeros((2, 2 * len(mean)))
        with np.errstate(all="ignore"):
            for _ in range(CHECK_ROUNDS):
                noise, given = self.target.mirrored(self.rng, SEARCH_PAIRS)
                slopes = self.target.evaluate(mean + shifts(noise, scale), given)[:, 1:]
                slopes = whitened(slopes, scale)
                pulls = np.hstack([slopes, (slopes + noise) * noise])
                pulls = pulls.reshape(2, SEARCH_PAIRS, -1).mean(axis=0)
                sums, squares = sums + pulls.sum(axis=0), squares + (pulls**2).sum(axis=0)
            errors = np.sqrt(np.maximum(squares - sums**2 / count, 0.0)) / count
        return np.nan_to_num(abs(sums) / count - 4 * errors).reshape(2, -1).max(axis=0)


def unconstrained(scale: np.ndarray) -> np.ndarray:
    """A scale with the inverse of softplus on its diagonal, which is what plain rules move."""
    if scale.ndim == 1:
        return softplus_inverse(scale)
    return np.tril(scale, -1) + np.diag(softplus_inverse(np.diag(scale)))
