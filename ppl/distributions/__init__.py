"""Probability distributions: densities, draws, supports and transforms."""

import lazy_loader

# After a change here or to a family's parameters, run tools/write_stub.py.
_NAMES = {
    "base": ["Continuous", "Discrete", "Distribution", "PositiveContinuous", "UnitContinuous"],
    "elicitation": ["find_constrained_prior"],
    "families.autoregressive": ["AR", "AR1", "GARCH11"],
    "families.binomial": ["Bernoulli", "BetaBinomial", "Binomial", "HyperGeometric"],
    "families.bounded": ["Beta", "Interpolated", "Kumaraswamy", "Triangular", "VonMises"],
    "families.categorical": ["Categorical", "OrderedLogistic", "OrderedProbit"],
    "families.compositional": [
        "Dirichlet",
        "DirichletMultinomial",
        "Multinomial",
        "OrderedMultinomial",
        "StickBreakingWeights",
    ],
    "families.counts": ["DiscreteWeibull", "Geometric", "NegativeBinomial", "Poisson"],
    "families.covariance": ["LKJCholeskyCov", "LKJCorr", "Wishart", "WishartBartlett"],
    "families.custom": ["CustomDist"],
    "families.density_dist": ["DensityDist"],
    "families.diffusion": ["EulerMaruyama"],
    "families.gamma": ["ChiSquared", "Exponential", "Gamma", "InverseGamma"],
    "families.hidden_markov": ["HiddenMarkov"],
    "families.hurdle": [
        "HurdleGamma",
        "HurdleLogNormal",
        "HurdleNegativeBinomial",
        "HurdlePoisson",
    ],
    "families.kronecker": ["KroneckerNormal"],
    "families.lifetimes": ["Pareto", "Rice", "Wald", "Weibull"],
    "families.location": ["AsymmetricLaplace", "Gumbel", "Laplace", "Logistic", "Moyal"],
    "families.mixture": ["Mixture", "NormalMixture"],
    "families.multivariate_normal": ["MatrixNormal", "MvNormal", "MvStudentT"],
    "families.normal": [
        "ExGaussian",
        "HalfNormal",
        "LogitNormal",
        "LogNormal",
        "Lognormal",
        "Normal",
        "SkewNormal",
        "TruncatedNormal",
    ],
    "families.random_walks": [
        "GaussianRandomWalk",
        "MvGaussianRandomWalk",
        "MvStudentTRandomWalk",
        "RandomWalk",
    ],
    "families.spatial": ["CAR", "ICAR"],
    "families.student": ["Cauchy", "HalfCauchy", "HalfStudentT", "SkewStudentT", "StudentT"],
    "families.truncated": ["Bound", "Censored", "Truncated"],
    "families.uniform": ["Constant", "DiscreteUniform", "Flat", "HalfFlat", "Uniform"],
    "families.zero_inflated": [
        "ZeroInflatedBinomial",
        "ZeroInflatedNegativeBinomial",
        "ZeroInflatedPoisson",
    ],
    "families.zero_sum": ["ZeroSumNormal"],
    "interface": ["draw", "icdf", "logccdf", "logcdf", "logp"],
    "user_random": ["draw_values", "generate_samples"],
}

__getattr__, __dir__, __all__ = lazy_loader.attach(__name__, ["constraints", "transforms"], _NAMES)
