"""Gaussian processes: priors over functions, given by a mean and a covariance function."""

from ppl.gp import cov, hsgp_approx, mean, util
from ppl.gp.hsgp_approx import HSGP, HSGPPeriodic, approx_hsgp_hyperparams, approx_hsgp_periodic_m
from ppl.gp.inducing import MarginalApprox, MarginalSparse
from ppl.gp.kronecker import LatentKron, MarginalKron
from ppl.gp.latent import TP, Latent
from ppl.gp.marginal import Marginal

__all__ = [
    "HSGP",
    "TP",
    "HSGPPeriodic",
    "Latent",
    "LatentKron",
    "Marginal",
    "MarginalApprox",
    "MarginalKron",
    "MarginalSparse",
    "approx_hsgp_hyperparams",
    "approx_hsgp_periodic_m",
    "cov",
    "hsgp_approx",
    "mean",
    "util",
]
