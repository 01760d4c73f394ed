"""Functions that `fit` calls as `callback(approx, losses, i)`; `StopIteration` ends the fit."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from ppl.common.arguments import between, whole_number
from ppl.common.choices import one_of

__all__ = ["Callback", "CheckParametersConvergence", "Tracker"]


class Callback:
    """A base for callbacks. One is called after each `every` iterations; `i` counts them."""

    every = 1

    def __call__(self, approx: Any, losses: np.ndarray, i: int) -> None:
        raise NotImplementedError


class CheckParametersConvergence(Callback):
    """Stop once `every` iterations change `approx.params` by less than `tolerance`.

    `diff` is "relative" or "absolute", and `ord` the order of the norm of the change.

    >>> pm.fit(100_000, callbacks=[pm.callbacks.CheckParametersConvergence(diff="absolute")])
    """

    def __init__(
        self, every: int = 100, tolerance: float = 1e-3, diff: str = "relative", ord: Any = np.inf
    ) -> None:
        self.every = whole_number("every", every, least=1)
        self.tolerance, self.ord = between("tolerance", tolerance), ord
        self.diff = one_of("diff", diff, ("relative", "absolute"))
        self._before = np.empty(0)

    def __call__(self, approx: Any, losses: np.ndarray, i: int) -> None:
        before, self._before = self._before, np.concatenate([x.value for x in approx.params])
        if i <= self.every:  # what came before belongs to another fit
            return
        change = abs(self._before - before)
        if self.diff == "relative":
            change /= abs(before) + 1e-6
        if np.linalg.norm(change, self.ord) < self.tolerance:
            raise StopIteration(f"Convergence achieved at {i}")


class Tracker(Callback):
    """Record the results of `functions` after each iteration, under their keywords.

    Each takes no argument, or `(approx, losses, i)`.

    >>> advi = pm.ADVI()
    >>> tracker = pm.callbacks.Tracker(mean=advi.approx.mean.eval, std=advi.approx.std.eval)
    >>> advi.fit(callbacks=[tracker])
    >>> plt.plot(tracker["mean"])
    """

    def __init__(self, **functions: Callable[..., Any]) -> None:
        self._functions = {name: _with_arguments(f) for name, f in functions.items()}
        self.clear()

    def __call__(self, approx: Any, losses: np.ndarray, i: int) -> None:
        for name, function in self._functions.items():
            self.hist[name].append(function(approx, losses, i))

    def __getitem__(self, name: str) -> list[Any]:
        return self.hist[name]

    def clear(self) -> None:
        """Forget what has been recorded."""
        self.hist: dict[str, list[Any]] = {name: [] for name in self._functions}


def _with_arguments(function: Callable[..., Any]) -> Callable[..., Any]:
    try:
        inspect.signature(function).bind()
    except TypeError:
        return function
    return lambda *_: function()
