"""Covariance functions."""

from ppl.gp.covariance import Add, Constant, Covariance, Kron, Prod, WhiteNoise
from ppl.gp.nonstationary import Coregion, Gibbs, Linear, Polynomial, ScaledCov, WarpedInput
from ppl.gp.stationary import (
    Cosine,
    Exponential,
    ExpQuad,
    Matern12,
    Matern32,
    Matern52,
    Periodic,
    RatQuad,
    Stationary,
)

__all__ = [
    "Add",
    "Constant",
    "Coregion",
    "Cosine",
    "Covariance",
    "ExpQuad",
    "Exponential",
    "Gibbs",
    "Kron",
    "Linear",
    "Matern12",
    "Matern32",
    "Matern52",
    "Periodic",
    "Polynomial",
    "Prod",
    "RatQuad",
    "ScaledCov",
    "Stationary",
    "WarpedInput",
    "WhiteNoise",
]
