"""Probability distributions: densities, draws, supports and transforms."""

from typing import TYPE_CHECKING

from ppl.distributions import constraints, transforms
from ppl.distributions.base import (
    Continuous,
    Discrete,
    Distribution,
    PositiveContinuous,
    UnitContinuous,
)
from ppl.distributions.families.autoregressive import AR, AR1, GARCH11
from ppl.distributions.families.binomial import Bernoulli, BetaBinomial, Binomial, HyperGeometric
from ppl.distributions.families.bounded import Beta, Interpolated, Kumaraswamy, Triangular, VonMises
from ppl.distributions.families.categorical import Categorical, OrderedLogistic, OrderedProbit
from ppl.distributions.families.compositional import Dirichlet, DirichletMultinomial, Multinomial
from ppl.distributions.families.counts import DiscreteWeibull, Geometric, NegativeBinomial, Poisson
from ppl.distributions.families.covariance import LKJCholeskyCov, LKJCorr, Wishart, WishartBartlett
from ppl.distributions.families.density_dist import DensityDist
from ppl.distributions.families.gamma import ChiSquared, Exponential, Gamma, InverseGamma
from ppl.distributions.families.lifetimes import Pareto, Rice, Wald, Weibull
from ppl.distributions.families.location import AsymmetricLaplace, Gumbel, Laplace, Logistic, Moyal
from ppl.distributions.families.mixture import Mixture, NormalMixture
from ppl.distributions.families.multivariate_normal import MatrixNormal, MvNormal, MvStudentT
from ppl.distributions.families.normal import (
    ExGaussian,
    HalfNormal,
    LogitNormal,
    LogNormal,
    Lognormal,
    Normal,
    SkewNormal,
    TruncatedNormal,
)
from ppl.distributions.families.random_walks import (
    GaussianRandomWalk,
    MvGaussianRandomWalk,
    MvStudentTRandomWalk,
)
from ppl.distributions.families.student import Cauchy, HalfCauchy, HalfStudentT, StudentT
from ppl.distributions.families.truncated import Bound, Censored, Truncated
from ppl.distributions.families.uniform import Constant, DiscreteUniform, Flat, HalfFlat, Uniform
from ppl.distributions.families.zero_inflated import (
    ZeroInflatedBinomial,
    ZeroInflatedNegativeBinomial,
    ZeroInflatedPoisson,
)
from ppl.distributions.interface import draw, logcdf, logp
from ppl.distributions.user_random import draw_values, generate_samples
from ppl.lazy import on_first_use

if TYPE_CHECKING:
    from ppl.distributions.families.diffusion import EulerMaruyama
    from ppl.distributions.families.hidden_markov import HiddenMarkov

__all__ = [
    "AR",
    "AR1",
    "GARCH11",
    "AsymmetricLaplace",
    "Bernoulli",
    "Beta",
    "BetaBinomial",
    "Binomial",
    "Bound",
    "Categorical",
    "Cauchy",
    "Censored",
    "ChiSquared",
    "Constant",
    "Continuous",
    "DensityDist",
    "Dirichlet",
    "DirichletMultinomial",
    "Discrete",
    "DiscreteUniform",
    "DiscreteWeibull",
    "Distribution",
    "EulerMaruyama",
    "ExGaussian",
    "Exponential",
    "Flat",
    "Gamma",
    "GaussianRandomWalk",
    "Geometric",
    "Gumbel",
    "HalfCauchy",
    "HalfFlat",
    "HalfNormal",
    "HalfStudentT",
    "HiddenMarkov",
    "HyperGeometric",
    "Interpolated",
    "InverseGamma",
    "Kumaraswamy",
    "LKJCholeskyCov",
    "LKJCorr",
    "Laplace",
    "LogNormal",
    "Logistic",
    "LogitNormal",
    "Lognormal",
    "MatrixNormal",
    "Mixture",
    "Moyal",
    "Multinomial",
    "MvGaussianRandomWalk",
    "MvNormal",
    "MvStudentT",
    "MvStudentTRandomWalk",
    "NegativeBinomial",
    "Normal",
    "NormalMixture",
    "OrderedLogistic",
    "OrderedProbit",
    "Pareto",
    "Poisson",
    "PositiveContinuous",
    "Rice",
    "SkewNormal",
    "StudentT",
    "Triangular",
    "Truncated",
    "TruncatedNormal",
    "Uniform",
    "UnitContinuous",
    "VonMises",
    "Wald",
    "Weibull",
    "Wishart",
    "WishartBartlett",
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

__getattr__, __dir__ = on_first_use(__name__)
