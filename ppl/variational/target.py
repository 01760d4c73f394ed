"""The compiled density that a fit approximates: of the whole data, or of random rows."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from ppl.compiler import Function
from ppl.distributions.transforms import Circular
from ppl.model import Joint
from ppl.native import Library
from ppl.native.struct import Borrowed, Struct
from ppl.variational import state as layout

KERNELS = Library("ppl.variational.kernel")


@dataclass(frozen=True, eq=False)
class Target:
    """A density with its gradient. The first of `given` are row numbers, below `lengths`.

    `is_angle` marks the elements in which it is periodic, and `seeds` are those of minibatches.
    """

    function: Function
    given: np.ndarray
    is_angle: np.ndarray
    lengths: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))
    seeds: tuple[int, ...] = ()
    is_forgiving: bool = False  # whether a point at which a Python function raises is impossible

    @property
    def is_batched(self) -> bool:
        return bool(len(self.lengths))

    @cached_property
    def work(self) -> np.ndarray:
        return self.function.new_workspace()

    @cached_property
    def _call(self) -> Struct:
        return Struct(
            layout.FIT,
            function=self.function.address,
            data=self.function.data_address,
            work=Borrowed(self.work),
            size=len(self.is_angle),
        )

    def mirrored(self, rng: np.random.Generator, pairs: int) -> tuple[np.ndarray, np.ndarray]:
        """Antithetic draws: standard normals and their negatives, and what is given with each."""
        noise, given = rng.standard_normal((pairs, len(self.is_angle))), self.given
        if self.is_batched:
            given = np.tile(rng.integers(self.lengths, size=(pairs, len(given))), (2, 1))
        return np.vstack([noise, -noise]), given.astype(float)

    def evaluate(self, x: np.ndarray, given: np.ndarray | None = None) -> np.ndarray:
        """For each row of `x`, the density and then its gradient. `given` has a row for each,
        or is one vector for all."""
        given = np.ascontiguousarray(self.given if given is None else given)
        out, width = np.empty((len(x), x.shape[1] + 1)), given.shape[1] if given.ndim > 1 else 0
        x = np.ascontiguousarray(x)
        if KERNELS.function("evaluate")(self._call.address, x, given, width, out, len(x)):
            try:
                self.function.raise_pending(self.work)
            except Exception:
                if not self.is_forgiving:
                    raise
            if len(x) == 1:
                return np.array([[-np.inf, *np.zeros(x.shape[1])]])
            rows = zip(x, np.broadcast_to(given, (len(x), given.shape[-1])), strict=True)
            return np.vstack([self.evaluate(row[None], own) for row, own in rows])
        return out


def whole_target(joint: Joint, state: np.ndarray, backend: str = "native") -> Target:
    """The density of the continuous variables; discrete ones keep their values in `state`."""
    return Target(joint.density(backend=backend).function, state, angles_of(joint))


def angles_of(joint: Joint) -> np.ndarray:
    real = [x for x in joint.parameters if x.leaf.dtype.kind == "f"]
    flags = np.array([isinstance(x.transform, Circular) for x in real], bool)
    return np.repeat(flags, [x.leaf.size for x in real])


def shifts(noise: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """Rows of standard normals as deviations with these standard deviations or Cholesky factor."""
    return noise * scale if scale.ndim == 1 else noise @ scale.T


def whitened(slopes: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """Rows of gradients as gradients in the standard normals of `shifts`."""
    return slopes * scale if scale.ndim == 1 else slopes @ scale
