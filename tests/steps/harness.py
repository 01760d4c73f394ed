"""One statistical harness for every step method.

    @pytest.mark.parametrize("target", harness.CONTINUOUS)
    def test_slice(target):
        harness.assert_samples(target, pm.Slice)

A target declares a model, and returns `(name, function of its draws, exact distribution)` for
each quantity to check. Few data, so that a lost Jacobian or prior moves the answer a lot.
"""

import numpy as np
from scipy import stats

import ppl as pm

QUIET = {"progressbar": False, "compute_convergence_checks": False}
MOST_ERRORS = 4.5


def same(draws):
    return draws


def bounded():
    rate = pm.Gamma("rate", alpha=2, beta=1)
    pm.Poisson("count", mu=rate, observed=[0, 1])
    p = pm.Beta("p", alpha=1, beta=2)
    pm.Binomial("heads", n=3, p=p, observed=0)
    return [("rate", same, stats.gamma(3, scale=1 / 3)), ("p", same, stats.beta(1, 5))]


def correlated(rho=0.9):
    x = pm.Flat("x", shape=2)
    pm.Potential("density", -(x[0] ** 2 - 2 * rho * x[0] * x[1] + x[1] ** 2) / (2 * (1 - rho**2)))
    return [
        ("x", lambda x: x[..., 0], stats.norm()),
        ("x", lambda x: x[..., 0] - x[..., 1], stats.norm(0, np.sqrt(2 - 2 * rho))),
    ]


def scaled():
    scales = np.array([1e-3, 1.0, 1e3])
    pm.Normal("x", mu=2 * scales, sigma=scales, shape=3)
    return [("x", lambda x, i=i: x[..., i], stats.norm(2 * s, s)) for i, s in enumerate(scales)]


def simplex():
    pm.Dirichlet("w", a=np.array([1.0, 2.0, 4.0]))
    return [("w", lambda w, i=i, a=a: w[..., i], stats.beta(a, 7 - a)) for i, a in [(0, 1), (2, 4)]]


def counts():
    # Thinning: the unseen part of a Poisson count is Poisson again.
    total = pm.Poisson("total", mu=10.0, initval=8)
    pm.Binomial("seen", n=total, p=0.7, observed=5)
    return [("total", same, stats.poisson(3.0, loc=5))]


def mixed():
    rate = pm.Gamma("rate", alpha=6, beta=2)
    pm.Poisson("count", mu=rate)
    return [("rate", same, stats.gamma(6, scale=0.5)), ("count", same, stats.nbinom(6, 2 / 3))]


CONTINUOUS = [bounded, correlated, scaled, simplex]
DISCRETE = [counts, mixed]


def assert_moments_within_mcse(draws, exact, min_ess=400, label=""):
    """Mean, variance and a quartile of `(chains, draws)` values agree with a SciPy distribution.

    Without the floor on the ESS, a stuck chain would pass on its huge standard error.
    """
    draws = np.asarray(draws, float)
    quartile = exact.ppf(0.25)
    for moment, values, expected in [
        ("mean", draws, exact.mean()),
        ("variance", (draws - exact.mean()) ** 2, exact.var()),
        ("lower quartile", 1.0 * (draws <= quartile), exact.cdf(quartile)),
    ]:
        if expected == 1 and moment == "lower quartile":
            continue
        ess = float(pm.ess(values, method="mean"))
        assert ess >= min_ess, f"{label}: the ESS for the {moment} is {ess:.0f}"
        errors = (values.mean() - expected) / (values.std() / np.sqrt(ess))
        assert abs(errors) < MOST_ERRORS, (
            f"{label}: the {moment} is {values.mean():.4g}, {errors:.1f} MCSE from {expected:.4g}"
        )


def assert_samples(target, make_step=None, draws=10_000, min_ess=400, **arguments):
    """Sample a target with `make_step()`, called inside the model, and check its quantities."""
    with pm.Model():
        quantities = target()
        step = make_step() if make_step else None
        trace = pm.sample(draws, step, **{"random_seed": 1, **QUIET, **arguments})
    for name, function, exact in quantities:
        assert_moments_within_mcse(function(trace.array(name)), exact, min_ess, name)
    return trace


def calibration_pvalue(make_step=None, fits=200, thin=10, tune=200, **arguments):
    """Simulation-based calibration on a normal model with unknown mean and scale.

    True parameters drawn from the prior must rank uniformly among the draws that their data
    give. So must their likelihood, which catches ignored data. Returns the least p-value.
    """
    rng = np.random.default_rng(0)
    ranks = []
    with pm.Model():
        mu, sigma = pm.Normal("mu", 0, 1), pm.Gamma("sigma", alpha=3, beta=3)
        pm.Normal("y", mu, sigma, observed=pm.Data("data", np.zeros(3)))
        for seed in range(fits):
            truth = rng.normal(), rng.gamma(3, 1 / 3)
            data = rng.normal(*truth, size=3)
            pm.set_data({"data": data})
            step = make_step() if make_step else None
            trace = pm.sample(
                19 * thin, step, tune=tune, chains=1, random_seed=seed, **QUIET, **arguments
            )
            mus, sigmas = (
                np.r_[t, trace[k][::thin]] for t, k in zip(truth, ("mu", "sigma"), strict=True)
            )
            likelihoods = stats.norm.logpdf(data[:, None], mus, sigmas).sum(axis=0)
            ranks.append([(x[1:] < x[0]).sum() for x in (mus, sigmas, likelihoods)])
    return min(
        stats.chisquare(np.bincount(r // 4, minlength=5)).pvalue for r in np.transpose(ranks)
    )
