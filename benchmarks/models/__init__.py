"""The models, written as a user would write them. Each takes `pm`, which is ppl or PyMC."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

Data = dict[str, Any]
Draws = dict[str, np.ndarray]  # (chains, draws, ...) for each variable


@dataclass(frozen=True)
class Case:
    """A model with its data."""

    declare: Callable[[Any, Data], None]
    load: Callable[[], Data]
    variables: Sequence[str] = ()  # those that are scored; by default all the free ones
    known: Callable[[], Draws] | None = None  # draws of the right posterior

    @property
    def name(self) -> str:
        """That of its function, and of its Stan program."""
        return self.declare.__name__
