"""MAP estimates of discrete variables, by iterated conditional modes."""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
import math
from collections.abc import Collection, Iterable, Iterator

import numpy as np

from ppl.compiler import compile_function
from ppl.graph import constant_value
from ppl.graph.analysis.separable import index_guards, separate
from ppl.inference.map_optimiser import End, MapOptimiser, Top, gains
from ppl.model import Joint, Slot

_LONGEST_SCAN = 20_000  # evaluations, up to which a variable's support is searched in full
_STEPS = np.outer(2.0 ** np.arange(32), [-1, 1]).ravel()  # of the others
_MOST_PROFILED = 10  # up to this many elements are also moved with the rest refitted...
_GRID = 24  # ...at first to this many values across their support
_MOST_PAIRED = 50
_RANDOM_STARTS = 4
_MOST_ROUNDS = 1000


class DiscreteSearch:
    """Coordinate ascent on `slots`, in turns with `ascent` on the continuous variables."""

    def __init__(
        self, joint: Joint, slots: list[Slot], ascent: MapOptimiser | None, backend: str = "native"
    ) -> None:
        self._whole = joint.density(gradient=False, jacobian=False, backend=backend)
        self._variables = [_Variable(joint, slot, backend) for slot in slots]
        self._ascent = ascent
        self._profiles = ascent is not None and sum(x.size for x in slots) <= _MOST_PROFILED

    def run(self, state: np.ndarray, given: Collection[str]) -> Top:
        """The best mode from `state`, and from other values of the variables not `given`."""
        tops = [self._settle(state)]
        free = [x for x in self._variables if x.values is not None and x.slot.name not in given]
        if tops[0].end is not End.EXHAUSTED:
            with self._ascent.briefly() if self._ascent else contextlib.nullcontext():
                tops += map(self._settle, self._other_starts(state, free))
        return _best(tops)

    def _other_starts(self, state: np.ndarray, free: list[_Variable]) -> Iterator[np.ndarray]:
        """Labels that are all alike, or a switch point in the middle, are often a poor mode."""
        rng = np.random.default_rng(0)
        for _ in range(_RANDOM_STARTS if any(x.slot.size > 1 for x in free) else 0):
            moved = state.copy()
            for variable in free:
                assert variable.values is not None
                moved[variable.slot.slice] = rng.choice(variable.values, variable.slot.size)
            if math.isfinite(self._whole.logp(moved)):
                yield moved
                yield from self._pulled_apart(moved, free, rng)
        for variable in free if self._profiles else ():
            assert variable.values is not None
            places = np.unique(np.linspace(0, len(variable.values) - 1, _GRID).round().astype(int))
            for index in variable.slot.indices:
                top = _best(self._refit(_moved(state, index, x)) for x in variable.values[places])
                if top.end is End.MODE:
                    yield top.state

    def _pulled_apart(
        self, state: np.ndarray, free: list[_Variable], rng: np.random.Generator
    ) -> Iterator[np.ndarray]:
        """Random labels give components that are alike. Scatter those, and choose labels anew."""
        if self._ascent is not None and (top := self._refit(state)).end is End.MODE:
            for moved in itertools.islice(self._ascent.scattered(top.state, rng), 1, 3):
                if math.isfinite(self._whole.logp(moved)):
                    for variable in free:
                        moved = variable.improve(moved)
                    yield moved

    def _refit(self, state: np.ndarray, leave_saddles: bool = False) -> Top:
        if not math.isfinite(logp := self._whole.logp(state)):
            return Top(state, -math.inf, End.STALLED, "the density is zero there")
        if self._ascent is None:
            return Top(state, logp)
        top = self._ascent.run(state, leave_saddles)
        return dataclasses.replace(top, logp=self._whole.logp(top.state))

    def _settle(self, state: np.ndarray) -> Top:
        top = self._refit(state, leave_saddles=True)
        for _ in range(_MOST_ROUNDS):
            if top.end is not End.MODE:
                return top
            state = top.state
            for variable in self._variables:
                state = variable.improve(state)
            if self._profiles and not gains(self._whole.logp(state), top.logp):
                state = self._best_refitted_neighbour(top).state
            if not gains(self._whole.logp(state), top.logp):
                return top
            top = self._refit(state, leave_saddles=True)
        names = ", ".join(variable.slot.name for variable in self._variables)
        return dataclasses.replace(top, end=End.STALLED, cause=f"it still rises along {names}")

    def _best_refitted_neighbour(self, top: Top) -> Top:
        """A discrete and a continuous variable can each hold the other in place: move both."""
        for index in np.concatenate([variable.slot.indices for variable in self._variables]):
            for step in (-1.0, 1.0):
                while abs(step) <= _STEPS[-1]:
                    other = self._refit(_moved(top.state, index, top.state[index] + step))
                    if other.end is not End.MODE or not gains(other.logp, top.logp):
                        break
                    top, step = other, 2 * step
        return top


class _Variable:
    """The moves of one discrete variable. Elements that share no term move together."""

    def __init__(self, joint: Joint, slot: Slot, backend: str) -> None:
        self.slot, leaf = slot, joint.values[slot.name]
        self._density = joint.density([slot], gradient=False, jacobian=False, backend=backend)
        terms = [term.logp for term in joint.terms_of([slot], jacobian=False)]
        found = separate(terms + index_guards(terms, leaf), leaf) if slot.size > 1 else None
        self._groups, self._each = list(np.arange(slot.size)[:, None]), None
        if found is not None and found.n_colours < slot.size:
            self._groups = [np.flatnonzero(found.colours == c) for c in range(found.n_colours)]
            self._each = compile_function(list(joint.values.values()), [found.conditional_logp()])
        (unknown,) = [x for x in joint.parameters if x.leaf is leaf]
        self._is_paired = unknown.distribution.event_ndim > 0 and slot.size <= _MOST_PAIRED
        self.values = None
        bounds = [getattr(unknown.distribution.support, side, None) for side in ("lower", "upper")]
        if all(bound is not None for bound in bounds):
            lower, upper = map(constant_value, joint.resolve(bounds))  # type: ignore[arg-type]
            if lower is not None and upper is not None:
                width = float(upper.max()) - float(lower.min())
                if width <= max(len(_STEPS), _LONGEST_SCAN / len(self._groups)):
                    self.values = np.arange(math.ceil(lower.min()), upper.max() + 1)

    def improve(self, state: np.ndarray) -> np.ndarray:
        """`state`, with each element at its best value given the others. It wins ties."""
        state = state.copy()
        for group in self._groups:
            places = self.slot.start + group
            now, best, height = state[places], state[places], self._logps(state, group)
            for value in (now + x for x in _STEPS) if self.values is None else self.values:
                state[places] = value
                is_better = (logps := self._logps(state, group)) > height
                best, height = np.where(is_better, value, best), np.where(is_better, logps, height)
            state[places] = best
        return self._transfer(state) if self._is_paired else state

    def _logps(self, state: np.ndarray, group: np.ndarray) -> np.ndarray:
        if self._each is None:
            return np.array([self._density.logp(state)])
        return self._each(state)[group]

    def _transfer(self, state: np.ndarray) -> np.ndarray:
        """Counts with a fixed total can move only in pairs."""
        height = self._density.logp(state)
        for giver, taker in itertools.permutations(self.slot.indices, 2):
            for step in _STEPS[1::2]:
                moved = state.copy()
                moved[[giver, taker]] += -step, step
                if not (logp := self._density.logp(moved)) > height:
                    break
                state, height = moved, logp
        return state


def _best(tops: Iterable[Top]) -> Top:
    """The highest mode, or if there is none the first top."""
    tops = list(tops)
    return max((x for x in tops if x.end is End.MODE), key=lambda x: x.logp, default=tops[0])


def _moved(state: np.ndarray, index: int, value: float) -> np.ndarray:
    moved = state.copy()
    moved[index] = value
    return moved
