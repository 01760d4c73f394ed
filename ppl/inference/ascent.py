"""Climbing to a mode of the continuous variables."""

from __future__ import annotations

import logging
import math
from typing import Any

import numpy as np

from ppl.graph import without_gradient
from ppl.model import Joint, Slot

_log = logging.getLogger("ppl")

_DERIVATIVE_FREE = ("nelder-mead", "powell", "cobyla", "cobyqa")
# SciPy's defaults stop long before the mode along the ridges of correlated regressions.
_TIGHT_OPTIONS: dict[str, dict[str, Any]] = {
    "l-bfgs-b": {"ftol": 1e-15, "gtol": 1e-9, "maxcor": 30, "maxls": 50},
    "powell": {"ftol": 1e-12, "xtol": 1e-8},
    "nelder-mead": {"fatol": 1e-10, "xatol": 1e-7},
}
_GAIN = 1e-9  # the least relative rise in log-density that counts as progress


class _OutOfEvaluations(Exception):
    pass


class Ascent:
    """SciPy's optimiser on the continuous variables, restarted for as long as it gains."""

    def __init__(
        self, joint: Joint, slots: list[Slot], method: Any, maxeval: int, options: dict[str, Any]
    ) -> None:
        name = method.lower() if isinstance(method, str) else ""
        blocked = without_gradient([joint.logp(slots, jacobian=False)])
        opaque = [blocked[leaf] for slot in slots if (leaf := joint.values[slot.name]) in blocked]
        if opaque and name not in _DERIVATIVE_FREE:
            _log.warning("find_MAP uses Powell's method, because %s has no gradient.", opaque[0])
            method, name = "Powell", "powell"
        self.layout, self.maxeval = joint.layout, maxeval
        self.density = joint.density(slots, gradient=name not in _DERIVATIVE_FREE, jacobian=False)
        self.options = {"method": method, **options}
        if "tol" not in options:
            self.options["options"] = _TIGHT_OPTIONS.get(name, {}) | options.get("options", {})
        if name in ("newton-cg", "trust-ncg", "trust-krylov", "trust-constr"):
            self.options.setdefault("hessp", None if "hess" in options else self._curvature_along)
        elif name in ("dogleg", "trust-exact"):
            self.options.setdefault("hess", self._curvature)
        # A user who limits the iterations means it, so there are no restarts then.
        self.restarts = "maxiter" not in options.get("options", {})
        self.result: Any = None

    def run(self, state: np.ndarray) -> np.ndarray:
        """The best state that is found from this one."""
        from scipy.optimize import OptimizeResult, minimize

        self.state, self.evaluations, self.exhausted = state.copy(), 0, False
        self.best = self.density.logp(state)
        while math.isfinite(before := self.best):
            x = self.state[self.density.indices]
            try:
                with np.errstate(all="ignore"):
                    self.result = minimize(
                        self._cost, x, jac=self.density.has_gradient or None, **self.options
                    )
            except _OutOfEvaluations:
                self.exhausted = True
                x = self.state[self.density.indices]
                self.result = OptimizeResult(
                    x=x, fun=-self.best, nfev=self.maxeval, success=False, message="maxeval reached"
                )
            if self.exhausted or not self.restarts or not gains(self.best, before):
                break
        if self.result is not None and self.options.keys() & {"bounds", "constraints"}:
            return self._with(self.result.x)  # the best point seen may have broken them
        return self.state

    def _with(self, x: np.ndarray) -> np.ndarray:
        state = self.state.copy()
        state[self.density.indices] = x
        return state

    def _cost(self, x: np.ndarray) -> Any:
        if self.evaluations >= self.maxeval:
            raise _OutOfEvaluations
        self.evaluations += 1
        state = self._with(x)
        out = self.density.function(x, state)
        if np.isfinite(out).all() and np.isfinite(x).all():
            if out[0] > self.best:
                self.best, self.state = out[0], state
            cost, slope = -out[0], -out[1:]
        else:
            # Line searches give up at an infinite cost, but back away from a finite wall.
            cost, slope = 10 * (1 + abs(self.best)), np.zeros(len(x))
        return (cost, slope) if self.density.has_gradient else cost

    def _curvature_along(self, x: np.ndarray, direction: np.ndarray) -> np.ndarray:
        h = 1e-6 / max(float(np.linalg.norm(direction)), 1e-300)
        down, up = (self._slope(x + step * direction) for step in (-h, h))
        return (down - up) / (2 * h)

    def _curvature(self, x: np.ndarray) -> np.ndarray:
        return np.array([self._curvature_along(x, unit) for unit in np.eye(len(x))])

    def _slope(self, x: np.ndarray) -> np.ndarray:
        return self.density.value_and_gradient(self._with(x))[1]

    def failure(self, state: np.ndarray) -> str | None:
        """Why `state`, where the last run ended, is no mode."""
        if self.exhausted:
            return f"it used all {self.maxeval} evaluations. Raise maxeval, or give a better start."
        if self.options.keys() & {"bounds", "constraints"} or not self.density.has_gradient:
            return None if self.result.success else str(self.result.message)
        # SciPy's verdict is no guide: with tight tolerances it often fails at the mode itself.
        indices = self.density.indices
        logp, slope = self.density.value_and_gradient(state)
        if not np.isfinite(slope).all():
            label = self.layout.label(indices[np.argmin(np.isfinite(slope))])
            return f"the gradient in {label} is not finite. Give another start."
        for i in np.argsort(-np.abs(slope))[:5]:
            if abs(slope[i]) > 1e-3 and self._rises(state, logp, indices[i], slope[i]):
                return (
                    f"the density still rises along {self.layout.label(indices[i])}. It may have "
                    "no maximum, as when a hierarchical scale goes to zero; sample it instead."
                )
        return None

    def _rises(self, state: np.ndarray, logp: float, index: int, slope: float) -> bool:
        """Whether a step up the slope gains, or overflows: at a kink it does neither."""
        moved = state.copy()
        moved[index] += 1e-3 / slope
        return abs(state[index]) > 300 or self.density.logp(moved) > logp + 1e-4


def gains(after: float, before: float) -> bool:
    return after > before + _GAIN * (1 + abs(before))
