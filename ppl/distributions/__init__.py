"""Probability distributions: densities, draws, supports and transforms."""

from ppl.distributions import constraints, transforms
from ppl.distributions.base import (
    Continuous,
    Discrete,
    Distribution,
    PositiveContinuous,
    UnitContinuous,
)
from ppl.distributions.bounded import Beta, Interpolated, Kumaraswamy, Triangular, VonMises
from ppl.distributions.categories import Categorical, OrderedLogistic, OrderedProbit
from ppl.distributions.counts import DiscreteWeibull, Geometric, NegativeBinomial, Poisson
from ppl.distributions.drawing import draw_values, generate_samples
from ppl.distributions.flat import Constant, DiscreteUniform, Flat, HalfFlat, Uniform
from ppl.distributions.gamma import ChiSquared, Exponential, Gamma, InverseGamma
from ppl.distributions.interface import draw, logcdf, logp
from ppl.distributions.location import AsymmetricLaplace, Gumbel, Laplace, Logistic, Moyal
from ppl.distributions.magnitudes import Pareto, Rice, Wald, Weibull
from ppl.distributions.normal import (
    ExGaussian,
    HalfNormal,
    LogitNormal,
    LogNormal,
    Lognormal,
    Normal,
    SkewNormal,
    TruncatedNormal,
)
from ppl.distributions.student import Cauchy, HalfCauchy, HalfStudentT, StudentT
from ppl.distributions.trials import Bernoulli, BetaBinomial, Binomial, HyperGeometric
from ppl.distributions.zero_inflated import (
    ZeroInflatedBinomial,
    ZeroInflatedNegativeBinomial,
    ZeroInflatedPoisson,
)

__all__ = [
    "AsymmetricLaplace",
    "Bernoulli",
    "Beta",
    "BetaBinomial",
    "Binomial",
    "Categorical",
    "Cauchy",
    "ChiSquared",
    "Constant",
    "Continuous",
    "Discrete",
    "DiscreteUniform",
    "DiscreteWeibull",
    "Distribution",
    "ExGaussian",
    "Exponential",
    "Flat",
    "Gamma",
    "Geometric",
    "Gumbel",
    "HalfCauchy",
    "HalfFlat",
    "HalfNormal",
    "HalfStudentT",
    "HyperGeometric",
    "Interpolated",
    "InverseGamma",
    "Kumaraswamy",
    "Laplace",
    "LogNormal",
    "Logistic",
    "LogitNormal",
    "Lognormal",
    "Moyal",
    "NegativeBinomial",
    "Normal",
    "OrderedLogistic",
    "OrderedProbit",
    "Pareto",
    "Poisson",
    "PositiveContinuous",
    "Rice",
    "SkewNormal",
    "StudentT",
    "Triangular",
    "TruncatedNormal",
    "Uniform",
    "UnitContinuous",
    "VonMises",
    "Wald",
    "Weibull",
    "ZeroInflatedBinomial",
    "ZeroInflatedNegativeBinomial",
    "ZeroInflatedPoisson",
    "constraints",
    "draw",
    "draw_values",
    "generate_samples",
    "logcdf",
    "logp",
    "transforms",
]
