"""The flat view of a model that step methods and optimisers see."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ppl.compiler import Function, compile_density
from ppl.graph import Expr, Placeholder, as_expr


@dataclass(frozen=True, eq=False)
class Density:
    """A compiled log-density of some entries of the state, given the whole state.

    `function` takes those entries as `x` and the state as `given`, and returns the log-density
    followed, if `has_gradient`, by its gradient. Terms that do not depend on `x` may be left out.

    >>> density = Density.from_function(lambda x: -0.5 * (x * x).sum(), size=2)
    >>> density.value_and_gradient(np.array([1.0, 2.0]))
    (-2.5, array([-1., -2.]))
    """

    function: Function
    indices: np.ndarray
    state_size: int
    has_gradient: bool

    @classmethod
    def from_function(
        cls,
        logp: Callable[[Expr], Expr],
        size: int,
        gradient: bool = True,
        backend: str = "native",
    ) -> Density:
        """The density of a whole state, from a function of an expression of shape `(size,)`."""
        x, state = (Placeholder(name, (size,), np.dtype(np.float64)) for name in ("x", "state"))
        function = compile_density(
            as_expr(logp(x)), [x], given=[state], gradient=gradient, backend=backend
        )
        return cls(function, np.arange(size, dtype=np.int64), size, gradient)

    @property
    def size(self) -> int:
        return len(self.indices)

    def logp(self, state: np.ndarray) -> float:
        """The log-density at a whole state."""
        return float(self._call(state)[0])

    def value_and_gradient(self, state: np.ndarray) -> tuple[float, np.ndarray]:
        """The log-density at a whole state, and its gradient in the entries at `indices`."""
        if not self.has_gradient:
            raise ValueError("This density was compiled without its gradient.")
        out = self._call(state)
        return float(out[0]), out[1:]

    def _call(self, state: np.ndarray) -> np.ndarray:
        state = np.ascontiguousarray(state, dtype=np.float64)
        if state.shape != (self.state_size,):
            raise ValueError(f"The state must have shape ({self.state_size},), not {state.shape}.")
        return self.function(state[self.indices], state)
