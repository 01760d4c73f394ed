"""A chain's position on the constrained scale, for steps that call a user's Python functions."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ppl.compiler import compile_function
from ppl.graph import leaves
from ppl.model import Joint
from ppl.steps.chain import Chain
from ppl.steps.protocol import Transition
from ppl.steps.state import STEP


class NaturalScale:
    """Compiled maps between a state and the natural values of all free variables, end to end.

    `density` is that of `variables` on the natural scale, so it has no Jacobian.
    """

    def __init__(
        self, joint: Joint, natural: Joint, variables: Sequence[Any], backend: str
    ) -> None:
        self.layout = natural.layout
        self.places = [(x.name, x.slice if x.shape else x.start, x) for x in self.layout]
        self.names = [variable.name for variable in variables]
        self.density = natural.density(self.names, gradient=False, backend=backend)
        self.decode = compile_function(
            list(joint.values.values()), list(joint.naturals.values()), backend=backend
        )
        # A variable with a bound that moves keeps its natural value, so its state changes too.
        own = {natural.values[name] for name in self.names}
        unconstrained = {
            x.variable.name: x.leaf
            if x.variable.transformed is None
            else natural.resolve([x.variable.transformed])[0]
            for x in natural.parameters
        }
        changing = {k: x for k, x in unconstrained.items() if not own.isdisjoint(leaves([x]))}
        self.changing = joint.layout.indices(list(changing))
        self.encode = compile_function(
            list(natural.values.values()), list(changing.values()), backend=backend
        )


class NaturalTransition(Transition):
    """Calls `update(self)` in Python for each draw."""

    def __init__(
        self, scale: NaturalScale, chain: Chain, update: Callable[[NaturalTransition], None]
    ) -> None:
        super().__init__(0, STEP, scale.density)
        self.kernel = self.callback(lambda: update(self))
        self.scale, self.position, self.rng = scale, chain.position, chain.generator
        self._decoding, self._encoding = scale.decode.new_workspace(), scale.encode.new_workspace()

    def values(self) -> np.ndarray:
        """The natural values at the chain's position."""
        return self.scale.decode(self.position, work=self._decoding)

    def point(self, values: np.ndarray) -> dict[str, Any]:
        """Copies by name, so that a user's function may change them."""
        return {
            name: values[place].astype(slot.dtype).reshape(slot.shape)
            if slot.shape
            else slot.dtype.type(values[place])
            for name, place, slot in self.scale.places
        }

    def logp(self, values: np.ndarray) -> float:
        density = self.density
        return float(density.function(values[density.indices], values, self.state["work"])[0])

    def changed(self, values: np.ndarray, new: Mapping[Any, Any], source: str) -> np.ndarray:
        """`values` with those that the user's function `source` returned."""
        result = values.copy()
        for key, value in new.items():
            name = getattr(key, "name", key)
            if name not in self.scale.layout:
                raise ValueError(
                    f"{source} returned a value for {name!r}, but it may change only "
                    f"{', '.join(self.scale.names)}, by these names and on the natural scale"
                )
            slot = self.scale.layout[name]
            is_plain = isinstance(value, float) and not (slot.shape or slot.is_discrete)
            if is_plain and name in self.scale.names and not math.isnan(value):
                result[slot.start] = value  # NumPy's checks would take most of a draw's time
                continue
            try:
                array = np.asarray(value, float)
            except (TypeError, ValueError):
                array = np.array(np.nan)
            if np.isnan(array).any():
                raise ValueError(f"{source} must give numbers for '{name}', but gave {value!r}")
            if array.shape != slot.shape and not array.size == slot.size == 1:
                raise ValueError(
                    f"{source} gave '{name}' shape {array.shape}, but it has shape {slot.shape}"
                )
            if slot.is_discrete and not np.all(np.floor(array) == array):
                raise ValueError(f"{source} gave the discrete '{name}' the value {value!r}")
            if name not in self.scale.names and not np.array_equal(
                array.ravel(), values[slot.slice]
            ):
                raise ValueError(f"{source} changed '{name}', which is not among the step's vars")
            result[slot.slice] = array.ravel()
        return result

    def move(self, values: np.ndarray) -> bool:
        """Move the chain to these values, unless a transform has no place for them."""
        unconstrained = self.scale.encode(values, work=self._encoding)
        is_inside = bool(np.isfinite(unconstrained).all())
        if is_inside:
            self.position[self.scale.changing] = unconstrained
        return is_inside
