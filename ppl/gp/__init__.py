"""Gaussian processes: priors over functions, given by a mean and a covariance function."""

from ppl.gp import cov, mean, util
from ppl.gp.latent import TP, Latent, LatentKron
from ppl.gp.marginal import Marginal, MarginalSparse

__all__ = ["TP", "Latent", "LatentKron", "Marginal", "MarginalSparse", "cov", "mean", "util"]
