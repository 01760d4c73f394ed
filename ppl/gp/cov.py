"""Covariance functions."""

from ppl.gp.covariance import Add, Constant, Covariance, Exponentiated, Kron, Prod, WhiteNoise
from ppl.gp.nonstationary import Coregion, Gibbs, Linear, Polynomial, ScaledCov, WarpedInput
from ppl.gp.periodic import Circular, Periodic, WrappedPeriodic
from ppl.gp.stationary import (
    Cosine,
    Exponential,
    ExpQuad,
    Matern12,
    Matern32,
    Matern52,
    RatQuad,
    Stationary,
)

__all__ = [
    "Add",
    "Circular",
    "Constant",
    "Coregion",
    "Cosine",
    "Covariance",
    "ExpQuad",
    "Exponential",
    "Exponentiated",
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
    "WrappedPeriodic",
]
