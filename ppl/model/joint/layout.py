"""Where each free variable lies in a chain's flat state vector."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Slot:
    """The place of one free variable; `shape` is that of its unconstrained value."""

    name: str
    natural_name: str
    shape: tuple[int, ...]
    dtype: np.dtype
    start: int

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def slice(self) -> slice:
        return slice(self.start, self.start + self.size)

    @property
    def indices(self) -> np.ndarray:
        return np.arange(self.start, self.start + self.size, dtype=np.int64)

    @property
    def is_discrete(self) -> bool:
        return self.dtype.kind != "f"


class Layout:
    """The free variables end to end, unconstrained, in model order."""

    def __init__(self, entries: Iterable[tuple[str, str, tuple[int, ...], Any]]) -> None:
        """Each entry is (transformed name, natural name, shape, dtype)."""
        self.slots: list[Slot] = []
        self.size = 0
        self._by_name: dict[str, Slot] = {}
        for name, natural_name, shape, dtype in entries:
            slot = Slot(name, natural_name, shape, np.dtype(dtype), self.size)
            self.slots.append(slot)
            self._by_name[name] = self._by_name[natural_name] = slot
            self.size += slot.size

    def __iter__(self) -> Iterator[Slot]:
        return iter(self.slots)

    def __len__(self) -> int:
        return len(self.slots)

    def __contains__(self, variable: Any) -> bool:
        return getattr(variable, "name", variable) in self._by_name

    def __getitem__(self, variable: Any) -> Slot:
        """The slot of a variable, given as itself or by either of its names."""
        name = getattr(variable, "name", variable)
        if not isinstance(name, str) or name not in self._by_name:
            known = ", ".join(slot.natural_name for slot in self.slots) or "none"
            raise ValueError(f"{name!r} is not a free variable of the model, which has: {known}.")
        return self._by_name[name]

    def select(self, variables: Any = None) -> list[Slot]:
        """The slots of one or several variables (by default all), once each, in model order."""
        if variables is None:
            return list(self.slots)
        chosen = {self[variable].name for variable in as_list(variables)}
        return [slot for slot in self.slots if slot.name in chosen]

    def differentiable(self, variables: Any = None) -> list[Slot]:
        """The slots of continuous `variables`, in the order given; by default of all such."""
        if variables is None:
            return [slot for slot in self.slots if not slot.is_discrete]
        slots = [self[variable] for variable in as_list(variables)]
        if discrete := [slot.name for slot in slots if slot.is_discrete]:
            raise ValueError(f"'{discrete[0]}' is discrete, so the density has no gradient in it.")
        return slots

    def indices(self, variables: Any = None) -> np.ndarray:
        """The places of these variables in the state."""
        empty = np.empty(0, dtype=np.int64)
        return np.concatenate([empty, *(slot.indices for slot in self.select(variables))])

    def split(self, states: np.ndarray) -> dict[str, np.ndarray]:
        """States of shape (..., size) as arrays by transformed name; floats are not copied."""
        batch = states.shape[:-1]
        return {
            slot.name: states[..., slot.slice]
            .reshape(batch + slot.shape)
            .astype(slot.dtype, copy=False)
            for slot in self.slots
        }

    def label(self, index: int) -> str:
        """The element at this place of the state, such as `beta[2]`."""
        slot = next(slot for slot in self.slots if index < slot.start + slot.size)
        return element_label(slot.natural_name, slot.shape, index - slot.start)


def element_label(name: str, shape: tuple[int, ...], flat_index: int) -> str:
    if not shape:
        return name
    return f"{name}[{', '.join(str(i) for i in np.unravel_index(flat_index, shape))}]"


def as_list(variables: Any) -> list[Any]:
    """One variable or name, or a collection of them, as a list."""
    if isinstance(variables, str) or hasattr(variables, "op") or isinstance(variables, Slot):
        return [variables]
    return list(variables)
