"""A distribution given by a function that builds its log-density."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ppl.common.seeds import RandomSeed, generator
from ppl.distributions import constraints, drawing
from ppl.distributions.arguments import Shape
from ppl.distributions.base import Distribution
from ppl.distributions.constraints import Constraint
from ppl.distributions.drawing import Values
from ppl.distributions.user_random import draw_by_point
from ppl.graph import Expr, as_expr, evaluate_batch


class DensityDist(Distribution):
    """The distribution whose log-density is `logp(value)`, written with `pm.math`.

    `observed` may be a dict, which is passed as keywords. `random(point, size)`, if given, makes
    predictive draws. For a density of whole numbers give `dtype="int64"`.

        def logp(failed, time):
            return failed * pm.math.log(rate) - rate * time

        pm.DensityDist("survival", logp, observed={"failed": failed, "time": time})

    As in later PyMC, parameters may come first: `DensityDist("y", mu, logp=f, random=g)` calls
    `f(value, mu)` and `g(mu, rng=rng, size=shape)`.
    """

    takes_named_values = closes_over_graph = True
    density: Callable[..., Any]
    sampler: Callable[..., Any] | None
    arguments: list[Expr]

    @staticmethod
    def parametrise(
        *arguments: Any, logp: Callable | None = None, random: Callable | None = None
    ) -> dict[str, Any]:
        if logp is None and len(arguments) == 1:
            logp, arguments = arguments[0], ()
        if not callable(logp):
            raise TypeError(f"logp must be a function of the value, not {logp!r}")
        if not (random is None or callable(random)):
            raise TypeError(f"random must be a function, not {random!r}")
        return {"density": logp, "sampler": random, "arguments": [as_expr(x) for x in arguments]}

    @property
    def support(self) -> Constraint:
        return constraints.whole if self.discrete else constraints.real

    def logp(self, value: Any) -> Expr:
        """The function's result, in whatever shape it has."""
        if isinstance(value, Mapping):
            result = self.density(*self.arguments, **{k: as_expr(x) for k, x in value.items()})
        else:
            result = self.density(as_expr(value), *self.arguments)
        if result is None:
            raise TypeError("its logp function returned None; it must return the log-density")
        return as_expr(result).astype(float)

    def start(self) -> Any:
        return self._unconstrained_zero()

    def random(
        self, point: Any = None, size: Any = None, random_seed: RandomSeed = None
    ) -> np.ndarray:
        """Draws of shape `size + shape`, from the function given as `random`."""
        if self.arguments or self.sampler is None:
            return super().random(point, size, random_seed)
        leading, rng = drawing.as_size(size), generator(random_seed)
        sampler = self.sampler

        def at_point(size: Any, **ignored: Any) -> Any:
            return sampler(point=point, size=size)

        draws = draw_by_point(at_point, rng, int(np.prod(leading)), {}, self.shape)
        return draws.astype(self.dtype).reshape(leading + self.shape)[()]

    def draw_batch(
        self, rng: np.random.Generator, draws: int, values: Values, shape: Shape | None = None
    ) -> np.ndarray:
        return self._draw_declared(rng, draws, values, self.shape if shape is None else shape)

    def _draw_batch(
        self, rng: np.random.Generator, draws: int, values: Values, shape: Shape
    ) -> np.ndarray:
        if self.sampler is None:
            raise ValueError("a DensityDist can make random draws only if it is given `random`")
        if not self.arguments:
            return draw_by_point(self.sampler, rng, draws, values, shape)
        rows = zip(*evaluate_batch(self.arguments, values, draws), strict=True)
        results = np.array([self.sampler(*row, rng=rng, size=shape) for row in rows])
        if draws and results.shape[1:] != shape:
            raise ValueError(f"its random function gave shape {results.shape[1:]}, not {shape}")
        return results.reshape(draws, *shape)
