"""The local maxima of a density, by native climbs within a budget of gradients."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ppl.model import Density
from ppl.native import Library
from ppl.native.struct import Borrowed, Struct
from ppl.steps.climb import climb_work
from ppl.steps.modes.state import HEIGHT, HITS, POINT, SEARCH
from ppl.steps.protocol import Transition
from ppl.steps.state import CHAIN, FAILED

KERNELS = Library("ppl.steps.modes.search_kernel")

MOST_TOPS = 2000
MOST_DENSE = 200  # elements, for a full Hessian
_TABLE_VALUES = 2**17
_BATCH = 8  # climbs between returns to Python, where Ctrl-C is noticed


class Tops(NamedTuple):
    """Distinct local maxima, a row for each, the highest first."""

    points: np.ndarray
    heights: np.ndarray
    scales: np.ndarray  # each element's conditional standard deviation, roughly
    hits: np.ndarray  # the climbs that ended there

    def take(self, rows: np.ndarray) -> Tops:
        return Tops(*(column[rows] for column in self))


class Search:
    """Climbs on a density with a gradient. A climb into a funnel's neck reaches no top.

    Points hold the elements at `density.indices`. `state` gives the others, and those that the
    mask `held` keeps from moving.

    >>> search = Search(density, state)
    >>> tops = search.climb(starts, budget=3000)
    >>> factor, log_mass = search.laplace(tops.points[0], tops.scales[0])
    """

    def __init__(self, density: Density, state: np.ndarray, held: np.ndarray | None = None) -> None:
        self.density, self.state, self.held = density, state, held
        width = POINT + 2 * density.size
        self._table = np.zeros((min(MOST_TOPS, 16 + _TABLE_VALUES // width), width))
        self._chain = Struct(CHAIN, position=state, size=state.size, stop=1)
        self._own = Transition(
            0,
            SEARCH,
            density,
            climb_work=climb_work(density.size),
            climb_through=0 if held is None else KERNELS.address("evaluate_held"),
            tops=Borrowed(self._table),
            capacity=len(self._table),
            held=0 if held is None else held,
            moved=density.size,
        )

    @property
    def gradients(self) -> int:
        return self._own.state["gradients"]

    @property
    def climbs(self) -> int:
        return self._own.state["climbs"]

    def climb(self, starts: np.ndarray, budget: int) -> Tops:
        """All tops so far, after climbs from `starts` until `gradients` is about `budget`."""
        self._own.state["climb_limit"] = budget
        for first in range(0, len(starts), _BATCH):
            if self.gradients < budget:
                batch = np.ascontiguousarray(starts[first : first + _BATCH], float)
                self._call("search", batch, len(batch))
        rows = self._table[: self._own.state["n_tops"]]
        rows = rows[np.argsort(-rows[:, HEIGHT], kind="stable")]
        middle = POINT + self.density.size
        points = rows[:, POINT:middle]
        if self.held is not None:
            points = np.where(self.held, self.state[self.density.indices], points)
        return Tops(points, rows[:, HEIGHT], rows[:, middle:], rows[:, HITS])

    def evaluate(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The log-density and the gradient at each row."""
        out = np.empty((len(points), self.density.size + 1))
        self._call("evaluate_rows", np.ascontiguousarray(points, float), len(points), out)
        return out[:, 0], out[:, 1:]

    def laplace(self, point: np.ndarray, scale: np.ndarray) -> tuple[np.ndarray, float]:
        """The lower Cholesky factor of the covariance at a top, and its log mass, unscaled."""
        factor = np.diag(scale)
        if len(point) <= MOST_DENSE:
            steps = 0.05 * factor
            heights, gradients = self.evaluate(np.vstack([point + steps, point - steps]))
            if np.isfinite(heights).all():
                up, down = np.split(gradients * scale, 2)
                curvature = (down - up) / 0.1
                if self.held is not None:
                    curvature += np.diag(1.0 * self.held)
                values, vectors = np.linalg.eigh((curvature + curvature.T) / 2)
                covariance = vectors / np.maximum(abs(values), 1e-8) @ vectors.T
                factor = scale[:, None] * np.linalg.cholesky(covariance)
        return factor, self.evaluate(point[None])[0][0] + np.log(factor.diagonal()).sum()

    def _call(self, name: str, *arguments: object) -> None:
        addresses = self._chain.address, self._own.state.address
        if KERNELS.function(name)(*addresses, *arguments) == FAILED:
            self._own.raise_pending()
