"""What is known of a latent Gaussian model's posterior before any chain runs."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np


class Part(NamedTuple):
    """A Gaussian for some of the hyperparameters' posterior."""

    mass: float  # roughly, beside the heaviest mode's
    centre: np.ndarray
    factor: np.ndarray  # the lower Cholesky factor of its covariance


@dataclass(frozen=True, eq=False)
class Laplace:
    sites: np.ndarray
    modes: list[Part]  # the heaviest first
    tails: list[Part]  # what the Gaussians at the modes would miss
    cases: list[Part]  # for single values of the switches that are summed out

    @property
    def mode(self) -> np.ndarray:
        return self.modes[0].centre
