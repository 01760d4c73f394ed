"""Models as textbooks write them, each beside the same density in SciPy."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import ppl as pm

N = 24
rng = np.random.default_rng(0)
# The index is shuffled and the dtypes are narrow, as in a filtered table.
TABLE = pd.DataFrame(
    {
        "x": rng.normal(size=N).astype(np.float32),
        "y": rng.normal(size=N),
        "time": rng.gamma(2, size=N),
        "group": (np.arange(N) % 4).astype(np.int8),
        "treated": np.arange(N) % 3 == 0,
        "count": rng.poisson(2, N).astype(np.uint8),
        "rating": pd.array(np.arange(N) % 5 + 1, dtype="Int64"),
    },
    index=rng.permutation(N),
)
x, y, time, treated = (TABLE[name].to_numpy(float) for name in ("x", "y", "time", "treated"))
group, count, rating = (TABLE[name].to_numpy(int) for name in ("group", "count", "rating"))
normal, expit = stats.norm.logpdf, special.expit
BOOKS = []


def book(build):
    """`build` declares a model whose likelihood is `y`, and returns that likelihood in SciPy."""
    BOOKS.append(build)
    return build


@book
def varying_slopes_from_a_packed_factor():
    packed = pm.LKJCholeskyCov("packed", eta=2, n=2, sd_dist=pm.HalfCauchy.dist(beta=2))
    chol = pm.expand_packed_triangular(2, packed, lower=True)
    cov = pm.Deterministic("cov", pm.math.dot(chol, chol.T))
    inverse_sd = pm.math.diag(pm.math.sqrt(pm.math.diag(cov)) ** -1)
    pm.Deterministic("rho", inverse_sd.dot(cov.dot(inverse_sd))[np.triu_indices(2, k=1)])
    ab = pm.MvNormal("ab", mu=pm.Normal("mean", 0, 3, shape=2), chol=chol, shape=(4, 2))
    mu = ab[:, 0][TABLE.group] + ab[TABLE.group, 1] * TABLE.treated
    pm.Normal("y", mu=mu, sd=pm.HalfCauchy("s", 2), observed=TABLE.y)
    return lambda ab, s, **_: normal(y, ab[group, 0] + ab[group, 1] * treated, s)


@book
def non_centred_varying_effects():
    chol, _, _ = pm.LKJCholeskyCov(
        "chol", n=5, eta=2, sd_dist=pm.Exponential.dist(1.0), compute_corr=True
    )
    effects = pm.Deterministic("effects", pm.math.dot(chol, pm.Normal("z", 0, 1, shape=(5, 4))))
    p = pm.math.invlogit(effects[TABLE.rating - 1, TABLE.group])
    pm.Binomial("y", 1, p, observed=TABLE.treated)

    def likelihood(chol, z, **_):
        factor = np.zeros((5, 5))
        factor[np.tril_indices(5)] = chol
        return stats.bernoulli.logpmf(treated, expit((factor @ z)[rating - 1, group]))

    return likelihood


@book
def covariance_from_correlations():
    sd, r = pm.Lognormal("sd", np.zeros(3), np.ones(3), shape=3), pm.LKJCorr("r", eta=2, n=3)
    places = np.array([[0, 0, 1], [0, 0, 2], [1, 2, 0]])
    cov = pm.math.diag(sd).dot(pm.math.fill_diagonal(r[places], 1.0)).dot(pm.math.diag(sd))
    columns = TABLE[["x", "y", "time"]]
    pm.MvNormal("y", mu=np.zeros(3), tau=pm.math.matrix_inverse(cov), observed=columns)

    def likelihood(sd, r, **_):
        cov = np.where(np.eye(3), 1, r[places]) * np.outer(sd, sd)
        return stats.multivariate_normal(cov=cov).logpdf(np.c_[x, y, time])

    return likelihood


@book
def pearson_correlation():
    s, r = pm.HalfNormal("s", 10, shape=2), pm.Uniform("r", -1, 1)
    cov = pm.math.stack(([s[0] ** 2, s[0] * s[1] * r], [s[0] * s[1] * r, s[1] ** 2]))
    pm.MvStudentT("y", nu=4, mu=[0, pm.Normal("m")], cov=cov, observed=np.c_[x, y])
    return lambda s, r, m, **_: stats.multivariate_t(
        [0, m], np.outer(s, s) * [[1, r], [r, 1]], 4
    ).logpdf(np.c_[x, y])


@book
def spatial_counts():
    distances = np.abs(np.subtract.outer(x[:4], x[:4]))
    height, decay = pm.Exponential("height", 2), pm.Exponential("decay", 0.5)
    cov = height * pm.math.exp(-decay * distances**2) + np.diag([0.01] * 4)
    k, b = pm.MvNormal("k", np.zeros(4), cov=cov, shape=4), pm.Exponential("b", 1)
    pm.Poisson("y", TABLE.time**b * pm.math.exp(k[TABLE.group]), observed=TABLE["count"])
    return lambda k, b, **_: stats.poisson.logpmf(count, time**b * np.exp(k[group]))


@book
def ordered_predictor_and_outcome():
    cuts = pm.Normal(
        "cuts", 0, 1.5, transform=pm.transforms.ordered, shape=4, testval=np.arange(4) - 2.5
    )
    steps = pm.math.concatenate([pm.math.zeros(1), pm.Dirichlet("delta", np.repeat(2.0, 3))])
    eta = pm.Normal("b", 0, 1) * steps.cumsum()[TABLE.group.values]
    pm.OrderedLogistic("y", eta, cuts, observed=TABLE.rating - 1)

    def likelihood(cuts, delta, b, **_):
        eta, edges = b * np.r_[0, delta.cumsum()][group], np.r_[-np.inf, cuts, np.inf]
        return np.log(expit(edges[rating] - eta) - expit(edges[rating - 1] - eta))

    return likelihood


@book
def softmax_with_a_reference_class():
    a, b = pm.Normal("a", 0, 2, shape=3), pm.Normal("b", 0, 2, shape=(2, 3))
    a, b = pm.math.concatenate([[0], a]), pm.math.concatenate([np.zeros((2, 1)), b], axis=1)
    p = pm.math.softmax(a + pm.math.dot(TABLE[["x", "y"]], b))
    pm.Categorical("y", p=p, observed=pd.Categorical(TABLE.group).codes)
    return lambda a, b, **_: special.log_softmax(np.c_[np.zeros(N), a + np.c_[x, y] @ b], 1)[
        np.arange(N), group
    ]


@book
def coins_from_several_mints():
    omega = pm.Beta("omega", 1.0, 1.0)
    kappa = pm.Deterministic("kappa", pm.Gamma("kappa_minus_2", 2, 0.1) + 2)
    theta = pm.Beta("theta", omega * (kappa - 2) + 1, (1 - omega) * (kappa - 2) + 1, shape=4)
    pm.Bernoulli("y", theta[TABLE.group], observed=TABLE.treated)
    return lambda theta, **_: stats.bernoulli.logpmf(treated, theta[group])


@book
def model_index_with_pseudo_priors():
    m = pm.Categorical("m", p=np.asarray([0.5, 0.5]))
    theta = pm.Beta("theta", pm.math.switch(pm.math.eq(m, 0), 3.5, 8.5), 6, shape=2)
    guess = pm.Beta("guess", 1, 9)
    pm.Bernoulli("y", guess * 0.5 + (1 - guess) * theta[m], observed=TABLE.treated)
    return lambda m, theta, guess, **_: stats.bernoulli.logpmf(
        treated, guess * 0.5 + (1 - guess) * theta[m]
    )


@book
def robust_anova_with_unequal_scales():
    a = pm.Normal("a", mu=0, tau=1 / pm.Gamma("spread", mu=1, sd=0.5) ** 2, shape=4)
    s, nu = pm.Uniform("s", 0.1, 10, shape=4), pm.Exponential("nu", 1 / 29.0)
    pm.Deterministic("deflections", a - a.mean())
    pm.StudentT("y", nu + 1, a[TABLE.group], 1 / s[TABLE.group] ** 2, observed=TABLE.y)
    return lambda a, s, nu, **_: stats.t.logpdf(y, nu + 1, a[group], s[group])


@book
def switch_point():
    years = TABLE.index.sort_values() + 1851
    year = pm.DiscreteUniform("year", lower=years.min(), upper=years.max(), testval=1860)
    rate = pm.math.switch(year >= years, pm.Exponential("a", 1), pm.Exponential("b", 1))
    pm.Poisson("y", rate, observed=TABLE["count"])
    return lambda year, a, b, **_: stats.poisson.logpmf(count, np.where(year >= years, a, b))


@book
def zero_inflated_regression():
    psi, b = pm.Beta("psi", 1, 1), pm.Normal("b", 0, 1, shape=2)
    theta = pm.math.exp(b[0] + b[1] * TABLE.x + np.log(TABLE.time))
    pm.ZeroInflatedPoisson("y", psi, theta, observed=TABLE["count"])
    return lambda psi, b, **_: np.log(
        (1 - psi) * (count == 0) + psi * stats.poisson.pmf(count, np.exp(b[0] + b[1] * x) * time)
    )


@book
def overdispersed_admissions():
    p, theta = pm.math.invlogit(pm.Normal("a", 0, 1.5, shape=2)), pm.Exponential("theta", 1)
    p = p[TABLE.treated.astype(int)]
    trials = TABLE["count"] + TABLE.rating
    pm.BetaBinomial("y", p * theta, (1 - p) * theta, trials, observed=TABLE["count"])

    def likelihood(a, theta, **_):
        p = expit(a)[treated.astype(int)]
        return stats.betabinom.logpmf(count, count + rating, p * theta, (1 - p) * theta)

    return likelihood


@book
def ordered_normal_mixture():
    w = pm.Dirichlet("w", a=np.ones(3))
    means = pm.Normal("means", np.linspace(-1, 1, 3), 10, shape=3, transform=pm.transforms.ordered)
    pm.NormalMixture("y", w=w, mu=means, sd=pm.HalfNormal("s", 10), observed=TABLE.y)
    return lambda w, means, s, **_: np.log(stats.norm.pdf(y[:, None], means, s) @ w)


@book
def mixture_of_one():
    w = pm.Dirichlet("w", a=np.ones(1))
    pm.NormalMixture("y", w, pm.Normal("means", 0, 10, shape=1), sd=1, observed=TABLE.y)
    return lambda means, **_: normal(y, means)


@book
def dirichlet_process():
    shares = pm.Beta("shares", 1.0, pm.Uniform("alpha", 0.5, 1), shape=40)
    left = pm.math.concatenate([[1], pm.math.cumprod(1 - shares)[:-1]])
    rates = pm.Gamma("rates", 2, 1, shape=40)
    pm.Mixture("y", shares * left, pm.Poisson.dist(rates), observed=TABLE["count"])
    return lambda shares, rates, **_: np.log(
        stats.poisson.pmf(count[:, None], rates) @ (shares * np.r_[1, np.cumprod(1 - shares)[:-1]])
    )


@book
def mixture_of_regressions_with_weights_by_row():
    b = pm.Normal("b", 0, 1, shape=(3, 2))
    w = pm.math.softmax(b[2] * x[:, None])
    parts = [pm.Normal.dist(b[0, 0] + b[1, 0] * x, 1), pm.Laplace.dist(b[0, 1], 2)]
    pm.Mixture("y", w, parts, observed=TABLE.y)

    def likelihood(b, **_):
        parts = np.c_[stats.norm.pdf(y, b[0, 0] + b[1, 0] * x), stats.laplace.pdf(y, b[0, 1], 2)]
        return np.log((special.softmax(b[2] * x[:, None], 1) * parts).sum(1))

    return likelihood


@book
def latent_labels():
    label = pm.Categorical("label", p=pm.Dirichlet("p", a=np.array([1.0, 1.0, 1.0])), shape=N)
    means = pm.Normal("means", mu=[0, 0, 0], sd=15, shape=3)
    pm.Normal("y", mu=means[label], sd=2, observed=TABLE.y)
    return lambda label, means, **_: normal(y, means[label], 2)


@book
def weibull_survival_with_censoring():
    k, b = pm.Lognormal("k", 0, 0.5), pm.Normal("b", 0, 1)
    limit = np.where(treated, time, np.inf)
    pm.Censored("y", pm.Weibull.dist(k, pm.math.exp(b * x)), upper=limit, observed=TABLE.time)

    def likelihood(k, b, **_):
        law = stats.weibull_min(k, scale=np.exp(b * x))
        return np.where(treated, law.logsf(time), law.logpdf(time))

    return likelihood


@book
def truncated_regression():
    mu = pm.Bound(pm.Normal, lower=0.0)("b", mu=1.0, sd=3.0) * x
    pm.TruncatedNormal("y", mu=mu, sigma=2, lower=-4, upper=5, observed=TABLE.y)
    return lambda b, **_: stats.truncnorm.logpdf(y, (-4 - b * x) / 2, (5 - b * x) / 2, b * x, 2)


@book
def measurement_error_in_a_predictor_with_gaps():
    gappy = TABLE.x.where(~TABLE.treated)
    filled = pm.Normal("x", pm.Normal("m", 0, 1), 1, observed=gappy)
    pm.Normal("y", pm.Normal("b", 0, 1) * filled, TABLE.time, observed=TABLE.y)

    def likelihood(b, x_missing, **_):
        whole = x.copy()
        whole[treated == 1] = x_missing
        return normal(y, b * whole, time)

    return likelihood


@book
def counts_by_outcome():
    counts = np.c_[count, rating, group]
    shares = pm.Dirichlet("shares", np.ones((4, 3)), shape=(4, 3))
    pm.Multinomial("y", n=counts.sum(axis=1), p=shares[group], observed=counts)
    return lambda shares, **_: stats.multinomial.logpmf(counts, counts.sum(1), shares[group])


@book
def basis_splines():
    basis = np.asfortranarray(np.vander(expit(x), 5))
    w = pm.Normal("w", 0, 10, shape=basis.shape[1])
    pm.Gamma("y", mu=pm.math.exp(pm.math.dot(basis, w.T) / 9), sd=1, observed=TABLE.time)

    def likelihood(w, **_):
        mu = np.exp(basis @ w / 9)
        return stats.gamma.logpdf(time, mu**2, scale=1 / mu)

    return likelihood


@pytest.mark.parametrize("build", BOOKS)
def test_density_gradient_and_predictions(build):
    with pm.Model() as model:
        likelihood = build()
        prior = pm.sample_prior_predictive(3, random_seed=1)
    density = model.density()
    state = model.dict_to_array(model.test_point)
    state[density.indices] += np.random.default_rng(1).uniform(-0.5, 0.5, len(density.indices))
    point = model.array_to_dict(state)
    assert_allclose(model.y.logp_elemwise(point), likelihood(**point), rtol=1e-9)

    value, gradient = density.value_and_gradient(state)
    steps = 1e-6 * np.eye(len(state))[density.indices]
    slopes = [(density.logp(state + h) - density.logp(state - h)) / 2e-6 for h in steps]
    assert_allclose(value, density.logp(state))
    assert_allclose(model.density(gradient=False).logp(state), model.logp(point))
    assert_allclose(gradient, slopes, rtol=1e-5, atol=1e-5)

    predicted = pm.sample_posterior_predictive([point], 3, model, random_seed=1)["y"]
    assert prior["y"].shape == predicted.shape == (3, *model.y.shape)
    assert np.isfinite(predicted).all()
