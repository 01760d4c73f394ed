from . import families as families
from .linear import GLM as GLM
from .linear import LinearComponent as LinearComponent
from .plot import plot_posterior_predictive as plot_posterior_predictive
from .plot import plot_posterior_predictive_glm as plot_posterior_predictive_glm
