"""Newton steps for a Gaussian approximation, each kept only if it raises the ELBO."""

from __future__ import annotations

import math

import numpy as np

from ppl.variational.target import Target, shifts, whitened

ROUNDS = 4
PAIRS = 16
DAMPINGS = 0.0, 1e-9, 1e-6, 1e-4, 1e-2, 0.1, 1.0
GRADIENTS = 4000  # for one Hessian; it is averaged over as many draws as these allow


class _Bound:
    """The evidence lower bound (ELBO), less a constant, on fixed draws."""

    def __init__(self, target: Target, rng: np.random.Generator, pairs: int) -> None:
        self.target, (self.noise, self.given) = target, target.mirrored(rng, pairs)

    def __call__(self, mean: np.ndarray, scale: np.ndarray) -> tuple[float, np.ndarray]:
        """Its value, and its gradient in the mean."""
        out = self.target.evaluate(mean + shifts(self.noise, scale), self.given).mean(axis=0)
        value = out[0] + np.log(scale if scale.ndim == 1 else np.diag(scale)).sum()
        return value if np.isfinite(out).all() else -math.inf, out[1:]


@np.errstate(all="ignore")
def correlated(
    target: Target, mean: np.ndarray, scale: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """A Cholesky factor of the inverse of the mean negative Hessian around `mean`.

    It is exact for a Gaussian posterior, however narrow its ridges.
    """
    bound, scale = _Bound(target, rng, PAIRS), np.diag(scale) if scale.ndim == 1 else scale
    best = bound(mean, scale)[0]
    for _ in range(ROUNDS):
        precision, before = _precision(target, mean, scale, rng), best
        for damping in DAMPINGS:
            factor = _inverse_factor(precision + damping * np.eye(len(mean)))
            if factor is not None and (value := bound(mean, wider := scale @ factor)[0]) > best:
                best, scale = value, wider
                break
        # Without damping the step is complete, but for rounding along the narrowest ridges.
        if not best > before + 0.1 or (not damping and np.diag(factor).max() < 1e3):  # type: ignore[arg-type]
            break
    return scale


def _precision(
    target: Target, mean: np.ndarray, scale: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Minus the Hessian in whitened coordinates. Long differences take in kinks, as of `abs`."""
    pairs = int(np.clip(GRADIENTS // (4 * len(mean)), 4 if target.is_batched else 1, PAIRS))
    noise, given = target.mirrored(rng, pairs)
    total = np.zeros_like(scale)
    for i, centre in enumerate(mean + shifts(noise, scale)):
        own = given[i] if given.ndim > 1 else given
        below, above = (target.evaluate(centre + side * scale.T, own) for side in (-0.5, 0.5))
        total += (below - above)[:, 1:]
    precision = whitened(total, scale) / len(noise)
    return (precision + precision.T) / 2


def _inverse_factor(precision: np.ndarray) -> np.ndarray | None:
    """The lower triangular `L` with `L @ L.T == inv(precision)`, if that is positive definite."""
    from scipy.linalg.lapack import dpotrf, dtrtri

    upper, failed = dpotrf(precision[::-1, ::-1])
    return None if failed or not np.isfinite(upper).all() else dtrtri(upper)[0][::-1, ::-1]


@np.errstate(all="ignore")
def centred(
    target: Target, mean: np.ndarray, scale: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """The mean after conjugate-gradient steps, which are Newton steps if `scale` is right."""
    bound = _Bound(target, rng, PAIRS // 2)
    best, slope = bound(mean, scale)
    direction, before = np.zeros_like(mean), math.inf
    for _ in range(3 * ROUNDS):
        pull = whitened(slope, scale)
        # The draws' own error moves a mean that is already this near by as much as it gains.
        if not (square := pull @ pull) > 0.01 * len(mean):
            break
        direction, before = shifts(pull, scale) + square / before * direction, square
        rise, fall = slope @ direction, (slope - bound(mean + direction, scale)[1]) @ direction
        moved = mean + direction * rise / fall
        value, slope = bound(moved, scale)
        if not value > best:
            break
        mean, best = moved, value
    return mean
