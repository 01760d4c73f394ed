"""Generalised linear models, from a formula or a design matrix."""

from ppl.glm import families
from ppl.glm.linear import GLM, LinearComponent, glm
from ppl.glm.plot import plot_posterior_predictive_glm

plot_posterior_predictive = plot_posterior_predictive_glm

__all__ = [
    "GLM",
    "LinearComponent",
    "families",
    "glm",
    "plot_posterior_predictive",
    "plot_posterior_predictive_glm",
]
