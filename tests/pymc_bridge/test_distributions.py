"""Every distribution that PyMC exports, with random parameters, as a prior and as a likelihood."""

import numpy as np
import pytest
from scipy import sparse

import ppl
from tests.pymc_bridge.agreement import assert_same_density

pm = pytest.importorskip("pymc")
pt = pytest.importorskip("pytensor.tensor")

PYMC = tuple(map(int, pm.__version__.split(".")[:2]))
RING = np.roll(np.eye(4, dtype=int), 1, 0) + np.roll(np.eye(4, dtype=int), -1, 0)
COV = np.array([[2.0, 0.5, 0.2], [0.5, 1.0, 0.3], [0.2, 0.3, 1.5]])
V = np.array([0.5, 1.0, 2.0])


def normal(*args, **kwargs):
    return pm.Normal.dist(*args, **kwargs)


def chance(s):
    return s / (1.7 + s)


def weights(s):
    return pt.stack([1 - chance(s), chance(s)])


# The arguments, from a real `m` and a positive `s`. These have a family in ppl.
OWN = {
    "AR": lambda m, s: dict(
        rho=[m, 0.3, chance(s)], sigma=s, constant=True, init_dist=normal(1, 2), shape=6
    ),
    "AsymmetricLaplace": lambda m, s: dict(kappa=2 * s, mu=m, b=V),
    "Bernoulli": lambda m, s: dict(logit_p=m * V),
    "Beta": lambda m, s: dict(alpha=s, beta=V),
    "BetaBinomial": lambda m, s: dict(alpha=s, beta=V, n=7),
    "Binomial": lambda m, s: dict(n=[3, 8], p=chance(s)),
    "Categorical": lambda m, s: dict(logit_p=m * V, shape=4),
    "Cauchy": lambda m, s: dict(alpha=m, beta=s * V),
    "Censored": lambda m, s: dict(dist=pm.Poisson.dist(3 * s), lower=2, upper=4, shape=9),
    "ChiSquared": lambda m, s: dict(nu=s * V),
    "Dirichlet": lambda m, s: dict(a=s * V, shape=(2, 3)),
    "DirichletMultinomial": lambda m, s: dict(n=[5, 9], a=s * V),
    "DiscreteUniform": lambda m, s: dict(lower=-2, upper=[3, 5]),
    "DiscreteWeibull": lambda m, s: dict(q=chance(s), beta=V),
    "ExGaussian": lambda m, s: dict(mu=m, sigma=s, nu=V),
    "Exponential": lambda m, s: dict(lam=s * V),
    "Flat": lambda m, s: dict(shape=2),
    "Gamma": lambda m, s: dict(mu=s, sigma=V),
    "GaussianRandomWalk": lambda m, s: dict(mu=m, sigma=s, init_dist=normal(1, 2), steps=4),
    "Geometric": lambda m, s: dict(p=chance(s * V)),
    "Gumbel": lambda m, s: dict(mu=m, beta=s * V),
    "HalfCauchy": lambda m, s: dict(beta=s * V),
    "HalfFlat": lambda m, s: dict(shape=2),
    "HalfNormal": lambda m, s: dict(tau=s * V),
    "HalfStudentT": lambda m, s: dict(nu=3 * s, sigma=V),
    "HurdleGamma": lambda m, s: dict(psi=chance(s), alpha=s, beta=2, shape=9),
    "HurdleLogNormal": lambda m, s: dict(psi=chance(s), mu=m, sigma=s, shape=9),
    "HurdleNegativeBinomial": lambda m, s: dict(psi=chance(s), mu=3 * s, alpha=2, shape=9),
    "HurdlePoisson": lambda m, s: dict(psi=chance(s), mu=3 * s, shape=9),
    "HyperGeometric": lambda m, s: dict(N=20, k=np.array([7, 12]), n=9),
    "Interpolated": lambda m, s: dict(x_points=np.array([0.0, 1, 3]), pdf_points=V),
    "InverseGamma": lambda m, s: dict(alpha=3 * s, beta=V),
    "Kumaraswamy": lambda m, s: dict(a=s, b=V),
    "LKJCholeskyCov": lambda m, s: dict(n=3, eta=2, sd_dist=pm.Exponential.dist(s, shape=3)),
    "Laplace": lambda m, s: dict(mu=m, b=s * V),
    "LogNormal": lambda m, s: dict(mu=m, sigma=s * V),
    "Logistic": lambda m, s: dict(mu=m, s=s * V),
    "MatrixNormal": lambda m, s: dict(mu=m * np.ones((3, 2)), rowcov=s * COV, colcov=COV[:2, :2]),
    "Mixture": lambda m, s: dict(w=weights(s), comp_dists=[normal(m), pm.Laplace.dist(1, s)]),
    "Moyal": lambda m, s: dict(mu=m, sigma=s * V),
    "Multinomial": lambda m, s: dict(n=[4, 9], p=pm.math.softmax(m * V)),
    "MvNormal": lambda m, s: dict(mu=m * V, chol=s * np.linalg.cholesky(COV), shape=(2, 3)),
    "MvStudentT": lambda m, s: dict(nu=4 * s, mu=m * V, scale=s * COV),
    "NegativeBinomial": lambda m, s: dict(mu=s * V, alpha=2 * s),
    "Normal": lambda m, s: dict(mu=m, sigma=s * V, shape=(2, 3)),
    "NormalMixture": lambda m, s: dict(w=weights(s), mu=[m, 2], sigma=s, shape=3),
    "OrderedLogistic": lambda m, s: dict(eta=m * V, cutpoints=[-1, s]),
    "OrderedMultinomial": lambda m, s: dict(eta=m * V, cutpoints=[-1, s], n=6),
    "OrderedProbit": lambda m, s: dict(eta=m * V, cutpoints=[-1, s], sigma=2),
    "Pareto": lambda m, s: dict(alpha=3 * s, m=V),
    "Poisson": lambda m, s: dict(mu=s * V),
    "RandomWalk": lambda m, s: dict(
        init_dist=normal(m), innovation_dist=pm.Laplace.dist(0.1, s), steps=4
    ),
    "Rice": lambda m, s: dict(nu=s, sigma=V),
    "SkewNormal": lambda m, s: dict(mu=m, sigma=s, alpha=V),
    "SkewStudentT": lambda m, s: dict(a=3 * s, b=4 * V, mu=m, sigma=s),
    "StickBreakingWeights": lambda m, s: dict(alpha=2 * s, K=3),
    "StudentT": lambda m, s: dict(nu=3 * s, mu=m, sigma=V),
    "Triangular": lambda m, s: dict(lower=-9, c=m, upper=9 + s),
    "Truncated": lambda m, s: dict(dist=pm.Logistic.dist(m, s), lower=-V, upper=3),
    "TruncatedNormal": lambda m, s: dict(mu=m, sigma=s, upper=V),
    "Uniform": lambda m, s: dict(lower=-5 - s, upper=V),
    "VonMises": lambda m, s: dict(mu=m, kappa=s * V),
    "Wald": lambda m, s: dict(mu=s, lam=V),
    "Weibull": lambda m, s: dict(alpha=s, beta=V),
    "ZeroInflatedBinomial": lambda m, s: dict(psi=chance(s), n=9, p=chance(s * V)),
    "ZeroInflatedNegativeBinomial": lambda m, s: dict(psi=chance(s), mu=4.3 * V, alpha=s),
    "ZeroInflatedPoisson": lambda m, s: dict(psi=chance(s * V), mu=4 * s),
    "ZeroSumNormal": lambda m, s: dict(sigma=s, n_zerosum_axes=2, shape=(2, 3, 4)),
}
# These get the graph of PyMC's density.
BY_GRAPH = {
    "CAR": lambda m, s: dict(mu=m * np.ones(4), W=RING, alpha=chance(s), tau=s),
    "CustomDist": lambda m, s: dict(dist=lambda size: pt.exp(normal(0.3, 2, size=size)), shape=2),
    "DiracDelta": lambda m, s: dict(c=[1, 2]),
    "EulerMaruyama": lambda m, s: dict(
        dt=0.1, sde_fn=lambda x, a, b: (a * x, b), sde_pars=(m, s), init_dist=normal(), steps=4
    ),
    "GARCH11": lambda m, s: dict(omega=s, alpha_1=0.2, beta_1=chance(s), initial_vol=1.5, steps=4),
    "ICAR": lambda m, s: dict(W=RING, sigma=s, zero_sum_stdev=0.1),
    "KroneckerNormal": lambda m, s: dict(mu=m * np.ones(6), covs=[s * COV, COV[:2, :2]], sigma=s),
    "LKJCorr": lambda m, s: dict(n=3, eta=2),
    "LogitNormal": lambda m, s: dict(mu=m, sigma=s * V),
    "MvGaussianRandomWalk": lambda m, s: dict(
        mu=m * V, cov=s * COV, init_dist=pm.MvNormal.dist(V, COV), steps=2
    ),
    "MvStudentTRandomWalk": lambda m, s: dict(
        nu=4, mu=m * V, scale=s * COV, init_dist=pm.MvNormal.dist(V, COV), steps=2
    ),
    "Wishart": lambda m, s: dict(nu=5 + s, V=COV),
    "WishartBartlett": lambda m, s: dict(S=COV, nu=5),
}
ALL = OWN | BY_GRAPH
NOT_CONVERTED = {"PolyaGamma", "Simulator"}  # the manual says why
OTHER_NAMES = {"Lognormal", "DensityDist"}
BASES = {"Continuous", "Discrete", "Distribution", "SymbolicRandomVariable"}
ONLY_FREE = {"Flat", "HalfFlat", "ICAR", "LKJCholeskyCov", "LKJCorr", "WishartBartlett"}


def test_every_distribution_is_in_a_table():
    assert set(pm.distributions.__all__) <= {*ALL, *NOT_CONVERTED, *OTHER_NAMES, *BASES}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ALL)
def test_density_gradient_and_start_are_those_of_pymc(name):
    if name == "Wishart" and PYMC < (6, 0):
        pytest.skip("PyMC 5 cannot sample it")
    family = getattr(pm, name)
    with pm.Model() as source:
        m, s = pm.Normal("m", 0.2), pm.LogNormal("s", 0, 0.5)
        off_zero = {"initval": np.ones(9)} if name in ("HurdleGamma", "HurdleLogNormal") else {}
        family("free", **ALL[name](m, s), **off_zero)
        if name not in ONLY_FREE:
            data = pm.draw(family.dist(**ALL[name](pt.constant(0.2), pt.constant(1.1))), 1, 1)
            family("seen", **ALL[name](m, s), observed=data)
    model = assert_same_density(source, is_start_random=name == "EulerMaruyama")
    is_early_lkj = name == "LKJCholeskyCov" and PYMC < (6, 5)  # with another constant
    if name in OWN and not is_early_lkj:
        assert not [x for x in model.variables if isinstance(x.distribution, ppl.DensityDist)]


SPECIAL = {
    "several walks": lambda m, s: pm.GaussianRandomWalk(
        "x", m * V, s, init_dist=normal(), shape=(3, 3)
    ),
    "several autoregressions": lambda m, s: pm.AR(
        "x", m * np.arange(6).reshape(3, 2), s, init_dist=normal(), shape=(3, 4)
    ),
    "a sparse map": lambda m, s: pm.CAR("x", np.zeros(4), sparse.csr_matrix(RING), chance(s), s),
    "a precision": lambda m, s: pm.MvNormal("x", m * V, tau=s * COV),
    "a stack of covariances": lambda m, s: pm.MvNormal("x", V, s * COV * V[:, None, None]),
    "a mixture of vectors": lambda m, s: pm.Mixture(
        "x", weights(s), pm.MvNormal.dist(m * np.stack([V, -V]), COV), shape=(4, 3)
    ),
    "censored times": lambda m, s: pm.Censored(
        "x", pm.Weibull.dist(s, 2), [0.5, -np.inf, 0], [9, 1, np.inf], observed=V
    ),
    "truncated counts": lambda m, s: pm.Truncated("x", pm.Poisson.dist(s), 1, 6, observed=[1, 6]),
    "ordered": lambda m, s: pm.Normal("x", m + V, transform=pm.distributions.transforms.ordered),
    "ordered and positive": lambda m, s: pm.HalfNormal(
        "x", s * V, transform=pm.distributions.transforms.ordered, initval=V
    ),
    "bounds that are partly infinite": lambda m, s: pm.TruncatedNormal(
        "x", m, s, lower=[-1, -np.inf, 0], upper=[2, 1, np.inf]
    ),
    "no transform": lambda m, s: pm.Gamma("x", 9 * s, 2, default_transform=None),
    "gaps": lambda m, s: pm.Gamma("x", s, V, observed=[1.0, np.nan, 2.0]),
    "gaps in vectors": lambda m, s: pm.MvNormal(
        "x", m * V, COV, observed=np.array([[1, np.nan, 2], [0, 1, np.nan]])
    ),
    "a weighted likelihood": lambda m, s: pm.Normal("x", m, s, observed=V, total_size=30),
    "a density of the user's": lambda m, s: pm.CustomDist(
        "x", m, s, logp=lambda x, m, s: -abs(x[x > 0.7] - m).sum() / s, observed=V
    ),
    "a parent that is observed": lambda m, s: pm.Normal(
        "x", pm.Normal("y", m, observed=V), s, initval=-V
    ),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", SPECIAL)
def test_special_cases(name):
    with pm.Model() as source:
        SPECIAL[name](pm.Normal("m", 0.2), pm.LogNormal("s", 0, 0.5))
    assert_same_density(source)
