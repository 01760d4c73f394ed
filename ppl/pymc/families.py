"""The table from PyMC's random variables to ppl's distributions.

A rule is `rule(op, shape, *parameters)`. It returns a `.dist(...)` with exactly PyMC's density, or
None to have the graph of that density translated. A parameter that is itself a distribution comes
as one of ppl's, and the `shape` of such a component is None.

`CAR` and `ICAR` have no row, because ppl normalises them and PyMC does not.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from ppl import distributions as d
from ppl.graph import Expr, Shape, constant_value, ops, single_value
from ppl.pymc.arrays import element, unpadded
from ppl.pymc.operations import reciprocal
from ppl.pymc.reference import Reference

Rule = Callable[..., Any]


def _named(family: str, *names: str) -> Rule:
    """The rule for a family that has PyMC's parameters, under these names."""

    def rule(op: Any, shape: Shape | None, *parameters: Expr) -> Any:
        return getattr(d, family).dist(**dict(zip(names, parameters, strict=True)))

    return rule


def _bound(x: Expr) -> Expr | None:
    value = constant_value(x)
    return None if value is not None and np.isinf(value).all() else x


def _half_normal(op: Any, shape: Shape | None, origin: Expr, sigma: Expr) -> Any:
    return d.HalfNormal.dist(sigma=sigma) if single_value(origin) == 0 else None


def _truncated_normal(op: Any, shape: Shape | None, mu: Expr, sigma: Expr, *bounds: Expr) -> Any:
    lower, upper = map(_bound, bounds)
    return d.TruncatedNormal.dist(mu=mu, sigma=sigma, lower=lower, upper=upper)


def _negative_binomial(op: Any, shape: Shape | None, n: Expr, p: Expr) -> Any:
    # PyMC turns a mean into p = n / (mu + n), which rounds to 1 as n grows.
    if p.op is ops.divide and p.inputs[0] is n and p.inputs[1].op is ops.add:
        mu, other = p.inputs[1].inputs
        if other is n:
            return d.NegativeBinomial.dist(mu=mu, alpha=n)
    return d.NegativeBinomial.dist(n=n, p=p)


def _zero_sum(op: Any, shape: Shape | None, sigma: Expr, support_shape: Expr) -> Any:
    lengths = tuple(np.asarray(support_shape).ravel().tolist())
    sigma = sigma.reshape((*[1] * (len(lengths) - sigma.ndim), *sigma.shape))
    return d.ZeroSumNormal.dist(sigma, n_zerosum_axes=len(lengths), support_shape=lengths)


@functools.cache
def _is_lkj_normalised() -> bool:
    """Whether this version of PyMC has the true constant, as the earlier ones have not."""
    import pymc

    identity = np.eye(3)[np.tril_indices(3)]
    ours = d.LKJCholeskyCov.dist(n=3, eta=2, sd_dist=d.HalfNormal.dist())
    theirs = pymc.LKJCholeskyCov.dist(2, 3, pymc.HalfNormal.dist(shape=3), compute_corr=False)
    return np.allclose(Reference({}, {})(pymc.logp(theirs, identity)), ours.logp(identity).eval())


def _lkj_cholesky(op: Any, shape: Shape | None, n: Expr, eta: Expr, scales: Any) -> Any:
    if not _is_lkj_normalised():
        return None
    return d.LKJCholeskyCov.dist(eta=eta, n=int(n), sd_dist=scales)


def _is_zero(component: Any) -> bool:
    return type(component) is d.Constant and single_value(component.params["c"]) == 0


def _mixture(op: Any, shape: Shape | None, weights: Expr, *components: Any) -> Any:
    if len(components) == 1:
        (part,) = components
        event = part.shape[len(part.shape) - part.event_ndim :]
        full = np.broadcast_shapes(part.shape, (weights.shape[-1], *event))
        return d.Mixture.dist(weights, part.with_shape(full))
    if len(components) == 2 and _is_zero(components[0]):
        part = components[1]
        if type(part) in (d.Poisson, d.Binomial, d.NegativeBinomial):
            inflated = getattr(d, f"ZeroInflated{type(part).__name__}")
            return inflated.dist(psi=unpadded(element(weights, 1)), **part.params)
    return d.Mixture.dist(weights, list(components))


def _hurdle(op: Any, shape: Shape | None, weights: Expr, zero: Any, part: Any) -> Any:
    families: dict[type, Any]
    if type(part) is d.Truncated and single_value(part.params["lower"]) == 1:
        part = part.base if "upper" not in part.params else None
        families = {d.Poisson: d.HurdlePoisson, d.NegativeBinomial: d.HurdleNegativeBinomial}
    else:
        families = {d.Gamma: d.HurdleGamma, d.Lognormal: d.HurdleLogNormal}
    if (family := families.get(type(part))) is None:
        return None
    return family.dist(psi=unpadded(element(weights, 1)), **part.params)


def _truncated(op: Any, shape: Shape | None, base: Any, lower: Expr, upper: Expr) -> Any:
    return d.Truncated.dist(base, _bound(lower), _bound(upper))


def _censored(op: Any, shape: Shape | None, base: Any, lower: Expr, upper: Expr) -> Any:
    return d.Censored.dist(base, _bound(lower), _bound(upper))


# Time is the last axis of PyMC's series and the first of ppl's, so only single ones have a rule.


def _random_walk(op: Any, shape: Shape | None, init: Any, step: Any, steps: Expr) -> Any:
    if shape is None or len(shape) != 1 or init.shape or step.shape:
        return None
    if type(step) is d.Normal:
        return d.GaussianRandomWalk.dist(mu=step.mu, sigma=step.sigma, init=init, shape=shape)
    return d.RandomWalk.dist(init_dist=init, innovation_dist=step, shape=shape)


def _autoregression(
    op: Any, shape: Shape | None, rho: Expr, sigma: Expr, init: Any, _: Expr
) -> Any:
    if shape is None or len(shape) != 1 or sigma.shape or init.shape:
        return None
    if rho.shape != (op.ar_order + op.constant_term,):
        return None
    return d.AR.dist(rho, sigma=sigma, constant=op.constant_term, init=init, shape=shape)


FAMILIES: dict[Any, Rule] = {
    # Continuous
    "FlatRV": _named("Flat"),
    "HalfFlatRV": _named("HalfFlat"),
    "UniformRV": _named("Uniform", "lower", "upper"),
    "NormalRV": _named("Normal", "mu", "sigma"),
    "HalfNormalRV": _half_normal,
    "TruncatedNormalRV": _truncated_normal,
    "SkewNormalRV": _named("SkewNormal", "mu", "sigma", "alpha"),
    "LogNormalRV": _named("Lognormal", "mu", "sigma"),
    "LogitNormalRV": _named("LogitNormal", "mu", "sigma"),
    "ExGaussianRV": _named("ExGaussian", "mu", "sigma", "nu"),
    "StudentTRV": _named("StudentT", "nu", "mu", "sigma"),
    "HalfStudentTRV": _named("HalfStudentT", "nu", "sigma"),
    "SkewStudentTRV": _named("SkewStudentT", "a", "b", "mu", "sigma"),
    "CauchyRV": _named("Cauchy", "alpha", "beta"),
    "HalfCauchyRV": _named("HalfCauchy", "beta"),
    "LaplaceRV": _named("Laplace", "mu", "b"),
    "AsymmetricLaplaceRV": _named("AsymmetricLaplace", "b", "kappa", "mu"),
    "LogisticRV": _named("Logistic", "mu", "s"),
    "GumbelRV": _named("Gumbel", "mu", "beta"),
    "MoyalRV": _named("Moyal", "mu", "sigma"),
    "ExponentialRV": lambda op, shape, scale: d.Exponential.dist(reciprocal(scale)),
    "GammaRV": lambda op, shape, alpha, scale: d.Gamma.dist(alpha, reciprocal(scale)),
    "InvGammaRV": _named("InverseGamma", "alpha", "beta"),
    "WeibullBetaRV": _named("Weibull", "alpha", "beta"),
    "ParetoRV": _named("Pareto", "alpha", "m"),
    "WaldRV": _named("Wald", "mu", "lam", "alpha"),
    "RiceRV": _named("Rice", "b", "sigma"),
    "BetaRV": _named("Beta", "alpha", "beta"),
    "KumaraswamyRV": _named("Kumaraswamy", "a", "b"),
    "TriangularRV": _named("Triangular", "lower", "c", "upper"),
    "VonMisesRV": _named("VonMises", "mu", "kappa"),
    "InterpolatedRV": lambda op, shape, x, pdf, cdf: d.Interpolated.dist(
        np.asarray(x), np.asarray(pdf)
    ),
    # Discrete
    "BernoulliRV": _named("Bernoulli", "p"),
    "BinomialRV": _named("Binomial", "n", "p"),
    "BetaBinomialRV": _named("BetaBinomial", "n", "alpha", "beta"),
    "HyperGeometricRV": lambda op, shape, good, bad, n: d.HyperGeometric.dist(good + bad, good, n),
    "PoissonRV": _named("Poisson", "mu"),
    "NegBinomialRV": _negative_binomial,
    "GeometricRV": _named("Geometric", "p"),
    "DiscreteWeibullRV": _named("DiscreteWeibull", "q", "beta"),
    "DiscreteUniformRV": _named("DiscreteUniform", "lower", "upper"),
    "DiracDeltaRV": lambda op, shape, c: d.Constant.dist(c) if shape is None else None,
    "CategoricalRV": _named("Categorical", "p"),
    # Multivariate
    "MvNormalRV": _named("MvNormal", "mu", "cov"),
    "MvStudentTRV": _named("MvStudentT", "nu", "mu", "scale"),
    "MatrixNormalRV": _named("MatrixNormal", "mu", "rowchol", "colchol"),
    "ZeroSumNormalRV": _zero_sum,
    "DirichletRV": _named("Dirichlet", "a"),
    "StickBreakingWeightsRV": lambda op, shape, alpha, k: d.StickBreakingWeights.dist(
        alpha, int(k)
    ),
    "MultinomialRV": _named("Multinomial", "n", "p"),
    "DirichletMultinomialRV": _named("DirichletMultinomial", "n", "a"),
    "_LKJCholeskyCovRV": _lkj_cholesky,
    # Built from others
    "MixtureRV": _mixture,
    "_HurdleRV": _hurdle,
    "TruncatedRV": _truncated,
    "CensoredRV": _censored,
    "RandomWalkRV": _random_walk,
    "AutoRegressiveRV": _autoregression,
}
