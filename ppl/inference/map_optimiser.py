"""The optimiser behind `find_MAP`, for the continuous variables."""

from __future__ import annotations

import contextlib
import enum
import logging
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ppl.graph import without_gradient
from ppl.model import Joint, Slot
from ppl.steps.climb import climb
from ppl.steps.state import MOST_GRADIENTS

_log = logging.getLogger("ppl")

_DERIVATIVE_FREE = ("nelder-mead", "powell", "cobyla", "cobyqa")
# SciPy's defaults stop long before the mode along the ridges of correlated regressions.
_TIGHT_OPTIONS: dict[str, dict[str, Any]] = {
    "l-bfgs-b": {"ftol": 1e-15, "gtol": 1e-9, "maxcor": 30, "maxls": 50, "maxiter": 500},
    "powell": {"ftol": 1e-12, "xtol": 1e-8},
    "nelder-mead": {"fatol": 1e-10, "xatol": 1e-7},
}
_IN_USERS_UNITS = {"bounds", "constraints", "callback", "hess", "hessp"}
_GAIN = 1e-9  # the least relative rise in log-density that counts as progress
_AWKWARD = 1e3  # with a scale this far from 1, SciPy works in units of the scales
_COLLAPSE = 1e-10  # of a scale, on the way up from where the mass is


class End(enum.Enum):
    MODE = enum.auto()
    UNBOUNDED = enum.auto()  # the density rises for ever
    EXHAUSTED = enum.auto()
    STALLED = enum.auto()


@dataclass(frozen=True)
class Top:
    """Where an ascent ended, and why. `cause` is an element's label, or SciPy's message."""

    state: np.ndarray
    logp: float
    end: End = End.MODE
    cause: str = ""
    result: Any = None


class _OutOfEvaluations(Exception):
    pass


class MapOptimiser:
    """SciPy's optimiser on the continuous variables, rescaled and restarted while it gains."""

    def __init__(
        self,
        joint: Joint,
        slots: list[Slot],
        method: Any,
        maxeval: int,
        options: dict[str, Any],
        backend: str = "native",
    ) -> None:
        name = method.lower() if isinstance(method, str) else ""
        blocked = without_gradient([joint.logp(slots, jacobian=False)])
        opaque = [blocked[leaf] for slot in slots if (leaf := joint.values[slot.name]) in blocked]
        if opaque and name not in _DERIVATIVE_FREE:
            _log.warning("find_MAP uses Powell's method, because %s has no gradient.", opaque[0])
            method, name = "Powell", "powell"
        self._joint, self._slots, self._backend = joint, slots, backend
        self.layout, self.maxeval, self.evaluations = joint.layout, maxeval, 0
        self.density = joint.density(
            slots, gradient=name not in _DERIVATIVE_FREE, jacobian=False, backend=backend
        )
        self.options = {"method": method, **options}
        if "tol" not in options:
            self.options["options"] = _TIGHT_OPTIONS.get(name, {}) | options.get("options", {})
        if name in ("newton-cg", "trust-ncg", "trust-krylov", "trust-constr"):
            self.options.setdefault("hessp", None if "hess" in options else self._curvature_along)
        elif name in ("dogleg", "trust-exact"):
            self.options.setdefault("hess", self._curvature)
        # A user who limits the effort means it, so there are no restarts then.
        limits = options.get("options", {}).keys() & {"maxiter", "maxfun", "maxfev"}
        self.is_limited = bool(limits)
        self._is_constrained = bool(options.keys() & {"bounds", "constraints"})
        self._may_rescale = options.keys().isdisjoint(_IN_USERS_UNITS)
        self._origin: np.ndarray
        self._scale: np.ndarray  # SciPy moves (x - origin) / scale
        self._is_transformed = np.repeat(
            [x.name != x.natural_name for x in slots], [x.size for x in slots]
        )

    def run(self, state: np.ndarray, leave_saddles: bool = True) -> Top:
        """The best point that is found from this state, in at most `maxeval` evaluations."""
        self._limit = self.evaluations + self.maxeval
        top = self._ascend(state)
        rng, failures = np.random.default_rng(0), 0
        if leave_saddles and not self.is_limited and top.end is End.MODE and self._is_tied(top):
            # Equal components of a mixture lie on a ridge, from which a nudge may empty one.
            limit = self._limit
            with self.briefly():
                others = [self.run(x, False) for x in self.scattered(top.state, rng)]
            self._limit = limit
            modes = [x for x in others if x.end is End.MODE and gains(x.logp, top.logp + 1e-6)]
            top = max(modes, key=lambda x: x.logp, default=top)
        # The gradient also vanishes at saddles and minima, and symmetric starts lead to those.
        # A nudge undoes them; it takes one each way to undo a point of inflection.
        while leave_saddles and not self.is_limited and top.end in (End.MODE, End.STALLED):
            if failures == 0:
                nudge = 0.1 * self._measure(top.state) * rng.normal(size=self.density.size)
            nudged = top.state.copy()
            nudged[self.density.indices] += -nudge if failures else nudge
            other = self._ascend(nudged)
            if other.logp > top.logp + 1e-6 and gains(other.logp, top.logp):
                top, failures = other, 0
            elif (failures := failures + 1) == (2 if self.density.size <= 50 else 1):
                break
        return top

    def scattered(self, state: np.ndarray, rng: np.random.Generator) -> Iterator[np.ndarray]:
        """`state`, with its unbounded arrays moved by ever more standard deviations."""
        is_array = np.repeat([x.size > 1 for x in self._slots], [x.size for x in self._slots])
        scale = self._measure(state) * (is_array & ~self._is_transformed)
        for width in (3.0, 10.0, 30.0, 100.0) if scale.any() else ():
            moved, step = state.copy(), rng.normal(size=scale.size)
            moved[self.density.indices] += width * scale * step
            yield moved

    def _is_tied(self, top: Top) -> bool:
        """Whether an array is the same all along its first axis, and yet has left zero."""
        rows = [top.state[x.slice].reshape(x.shape) for x in self._slots if x.size > 1]
        return any(len(x) > 1 and x.any() and np.allclose(x, x[0], 1e-6, 0) for x in rows)

    @contextlib.contextmanager
    def briefly(self) -> Iterator[None]:
        """Give up early on further starts: an ascent may crawl along a constraint for ever."""
        maxeval, self.maxeval = self.maxeval, min(self.maxeval, 1000 + 2 * self.evaluations)
        yield
        self.maxeval = maxeval

    def _ascend(self, state: np.ndarray) -> Top:
        self._state, self._best = state.copy(), self.density.logp(state)
        if not math.isfinite(self._best):
            return Top(state, -math.inf, End.STALLED, "the density is zero there")
        if self.density.has_gradient and not (self.is_limited or self._is_constrained):
            limit = min((self._limit - self.evaluations) // 4, MOST_GRADIENTS)
            climbed = climb(self.density, state, limit)
            self.evaluations += climbed.gradients
            if climbed.was_far and self._is_transformed.any():
                # Without the Jacobians, the plateau beside a bound looks like endless mass.
                whole = self._joint.density(self._slots, backend=self._backend)
                climbed = climb(whole, state, limit)
                self.evaluations += climbed.gradients
            bulk_scale, bulk_logp = climbed.scale, self.density.logp(climbed.state)
            if climbed.was_far:
                self._state, self._best = climbed.state, bulk_logp
        else:
            bulk_scale, bulk_logp = np.zeros(self.density.size), self._best
        scale = self._measure(self._state)
        blocked: list[int] = []
        while True:
            before, had_blocked = self._best, bool(blocked)
            try:
                result = self._minimise(scale, blocked)
            except _OutOfEvaluations:
                return self._exhausted()
            if self._is_constrained:  # the best point seen may have broken the constraints
                self._state = self._with(result.x)
                self._best = self.density.logp(self._state)
            scale = self._measure(self._state)
            if self._best > bulk_logp + 10 and (narrow := scale < _COLLAPSE * bulk_scale).any():
                return self._top(result, End.UNBOUNDED, self._label(int(np.argmax(narrow))))
            is_over = self.is_limited or not gains(self._best, before)
            if self._is_constrained or not self.density.has_gradient:
                if is_over:
                    return self._top(result, End.MODE if result.success else End.STALLED)
            elif (element := self._overflowing()) is not None:
                return self._top(result, End.UNBOUNDED, self._label(element))
            elif is_over or had_blocked:
                risen, blocked = self._step_singly(scale)
                if self.is_limited:
                    return self._top(result, End.STALLED if risen else End.MODE)
                if is_over and not risen and (had_blocked or len(blocked) in (0, scale.size)):
                    return self._top(result, End.MODE)

    def _top(self, result: Any, end: End, label: str | None = None) -> Top:
        return Top(self._state, self._best, end, label or str(result.get("message")), result)

    def _exhausted(self) -> Top:
        from scipy.optimize import OptimizeResult

        x, message = self._state[self.density.indices], "maxeval reached"
        result = OptimizeResult(
            x=x, fun=-self._best, nfev=self.maxeval, success=False, message=message
        )
        return Top(self._state, self._best, End.EXHAUSTED, message, result)

    def _label(self, element: int) -> str:
        return self.layout.label(self.density.indices[element])

    def _measure(self, state: np.ndarray) -> np.ndarray:
        """Each element's conditional standard deviation, roughly."""
        if self.density.has_gradient:
            return climb(self.density, state, 0).scale
        logp = self.density.logp(state)
        return np.array([self._width(state, logp, index) for index in self.density.indices])

    def _width(self, state: np.ndarray, logp: float, index: int) -> float:
        """The power of ten at which a second difference of the log-density passes 1."""

        def is_wide(width: float) -> bool:
            step = np.zeros(state.size)
            step[index] = width
            bend = self.density.logp(state + step) + self.density.logp(state - step) - 2 * logp
            return not abs(bend) < 1 + 1e-10 * abs(logp)

        starts_wide = is_wide(1.0)
        for power in range(1, 31):
            width = 10.0 ** (-power if starts_wide else power)
            if is_wide(width) != starts_wide:
                return width if starts_wide else width / 10
        return 1.0

    def _minimise(self, scale: np.ndarray, held: list[int]) -> Any:
        """One call of SciPy from the best point, with its result in the model's units."""
        from scipy.optimize import minimize

        x, scale = self._state[self.density.indices], scale.copy()
        scale[held] *= 1e-12
        rescales = self._may_rescale and np.abs(np.log(scale)).max() > math.log(_AWKWARD)
        self._origin, self._scale = (x, scale) if rescales else (0 * x, np.ones(x.size))
        with np.errstate(all="ignore"):
            result = minimize(
                self._cost, x - self._origin, jac=self.density.has_gradient or None, **self.options
            )
        if rescales:
            _restore_units(result, x, scale)
        return result

    def _with(self, x: np.ndarray) -> np.ndarray:
        state = self._state.copy()
        state[self.density.indices] = x
        return state

    def _cost(self, scaled: np.ndarray) -> Any:
        if self.evaluations >= self._limit:
            raise _OutOfEvaluations
        self.evaluations += 1
        state = self._with(x := self._origin + self._scale * scaled)
        out = self.density.function(x, state)
        if np.isfinite(out).all() and np.isfinite(x).all():
            if out[0] > self._best:
                self._best, self._state = float(out[0]), state
            cost, slope = -out[0], -out[1:]
        else:
            # Line searches give up at an infinite cost, but back away from a finite wall.
            cost, slope = 10 * (1 + abs(self._best)), np.zeros(len(x))
        return (cost, slope * self._scale) if self.density.has_gradient else cost

    def _curvature_along(self, x: np.ndarray, direction: np.ndarray) -> np.ndarray:
        h = 1e-6 / max(float(np.linalg.norm(direction)), 1e-300)
        down, up = (self._slope(x + step * direction) for step in (-h, h))
        return (down - up) / (2 * h)

    def _curvature(self, x: np.ndarray) -> np.ndarray:
        return np.array([self._curvature_along(x, unit) for unit in np.eye(len(x))])

    def _slope(self, scaled: np.ndarray) -> np.ndarray:
        state = self._with(self._origin + self._scale * scaled)
        return self._scale * self.density.value_and_gradient(state)[1]

    def _overflowing(self) -> int | None:
        """An element that still rises where it, or its exponential, is about to overflow."""
        slope = self.density.value_and_gradient(self._state)[1]
        x = self._state[self.density.indices]
        is_far = (abs(x) > 1e100) | (self._is_transformed & (abs(x) > 300) & (abs(slope) > 1e-3))
        found = np.flatnonzero(is_far & (np.sign(x) == np.sign(slope)))
        return int(found[0]) if found.size else None

    def _step_singly(self, scale: np.ndarray) -> tuple[list[int], list[int]]:
        """Step up each slope that is left. Gives the elements that rose, and those that did not.

        SciPy's verdict is no guide: it fails at modes, and stalls once one element is at a kink.
        """
        slope = self.density.value_and_gradient(self._state)[1]
        steep = np.flatnonzero(np.isfinite(slope) & (abs(slope) > 1e-3 / scale))
        rise = max(1e-5, 1e-8 * abs(self._best))
        risen, blocked = [], []
        for i in steep.tolist():
            moved = self._state.copy()
            moved[self.density.indices[i]] += rise / slope[i]
            if (logp := self.density.logp(moved)) > self._best + rise / 4:
                self._state, self._best = moved, logp
                risen.append(i)
            else:
                blocked.append(i)
        return risen + self._leave_plateaus(), blocked

    def _leave_plateaus(self) -> list[int]:
        """Beside a bound the transform flattens any slope, so try values further inside."""
        x, risen = self._state[self.density.indices], []
        for i in np.flatnonzero(self._is_transformed & (abs(x) > 10)).tolist():
            for inside in (20.0, 10.0, 5.0):
                moved = self._state.copy()
                moved[self.density.indices[i]] = math.copysign(inside, x[i])
                if gains(logp := self.density.logp(moved), self._best):
                    self._state, self._best = moved, logp
                    risen.append(i)
        return risen


def _restore_units(result: Any, origin: np.ndarray, scale: np.ndarray) -> None:
    from scipy.optimize import LbfgsInvHessProduct

    result.x = origin + scale * result.x
    for name in ("jac", "grad"):
        if np.shape(result.get(name)) == scale.shape:
            result[name] = result[name] / scale
    if isinstance(result.get("hess"), np.ndarray):
        result.hess = result.hess / np.outer(scale, scale)
    if isinstance(inverse := result.get("hess_inv"), LbfgsInvHessProduct):
        result.hess_inv = LbfgsInvHessProduct(inverse.sk * scale, inverse.yk / scale)
    elif inverse is not None:
        result.hess_inv = inverse * np.outer(scale, scale)


def gains(after: float, before: float) -> bool:
    return after > before + _GAIN * (1 + abs(before))
