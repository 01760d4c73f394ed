"""Unbounded counts, against sums that SciPy takes far into the tail."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import ppl as pm
from ppl.graph import evaluate, stabilise
from ppl.structure import windows
from ppl.structure.repair import total
from tests.steps import family, harness
from tests.steps.harness import QUIET, same
from tests.steps.test_calibration import COPIES, pvalue_of_ranks
from tests.structure.marginals import assert_marginal, repaired

m = pm.math
SEEN = np.array([[0, 0, 0], [3, 5, 2], [11, 9, 14]])
SITE, ROWS = np.repeat([2, 0, 1], 3)[1:], SEEN[[2, 0, 1]].ravel()[1:]
n = np.arange(4000)[:, None]
POINTS = [(2.0, 0.3), (-1.0, -2.0), (4.0, -4.0)]

# How a count with mean `a` is declared, given a probability `p`, and its log-density at `n`.
PRIORS = {
    "poisson": (lambda a, p: pm.Poisson("n", a, shape=3), lambda a, p: stats.poisson.logpmf(n, a)),
    "negative binomial": (
        lambda a, p: pm.NegativeBinomial("n", mu=a, alpha=0.4 + p, shape=3),
        lambda a, p: stats.nbinom.logpmf(n, 0.4 + p, (0.4 + p) / (0.4 + p + a)),
    ),
    "gamma layer": (
        lambda a, p: pm.Poisson("n", pm.Gamma("rate", 1 + p, (1 + p) / a, shape=3)),
        lambda a, p: stats.nbinom.logpmf(n, 1 + p, (1 + p) / (1 + p + a)),
    ),
    "geometric": (
        lambda a, p: pm.Geometric("n", 1 / (1 + a), shape=3),
        lambda a, p: stats.geom.logpmf(n, 1 / (1 + a)),
    ),
    "uniform": (
        lambda a, p: pm.DiscreteUniform("n", 1, 700, shape=3),
        lambda a, p: stats.randint.logpmf(n, 1, 701),
    ),
    "binomial": (
        lambda a, p: pm.Binomial("n", 300, a / (a + 50), shape=3),
        lambda a, p: stats.binom.logpmf(n, 300, a / (a + 50)),
    ),
    "zero-inflated": (
        lambda a, p: pm.ZeroInflatedPoisson("n", p, a, shape=3),
        lambda a, p: PRIORS["occupancy"][1](a, p),
    ),
    "occupancy": (
        lambda a, p: pm.Poisson("n", a * pm.Bernoulli("z", p, shape=3)),
        lambda a, p: np.logaddexp(
            np.log(p) + stats.poisson.logpmf(n, a), np.where(n, -np.inf, np.log1p(-p))
        ),
    ),
}
USES = {
    "visits": (
        lambda x, p: pm.Binomial("y", x[:, None], p, observed=SEEN),
        lambda p: stats.binom.logpmf(SEEN, n[..., None], p).sum(axis=-1),
    ),
    "long table": (
        lambda x, p: pm.Binomial("y", x[SITE], p, observed=ROWS),
        lambda p: np.stack(
            [stats.binom.logpmf(ROWS[i == SITE], n, p).sum(axis=1) for i in range(3)], axis=1
        ),
    ),
    "missed visits": (
        lambda x, p: pm.Binomial("y", x[:, None], p, observed=np.where(np.eye(3), np.nan, SEEN)),
        lambda p: np.where(np.eye(3), 0, stats.binom.logpmf(SEEN, n[..., None], p)).sum(axis=-1),
    ),
    "rate": (
        lambda x, p: pm.Poisson("y", x[:, None] * p, observed=SEEN),
        lambda p: stats.poisson.logpmf(SEEN, n[..., None] * p).sum(axis=-1),
    ),
    "false alarms": (
        lambda x, p: pm.Poisson("y", x * p + 0.5, observed=SEEN[:, 0]),
        lambda p: stats.poisson.logpmf(SEEN[:, 0], n * p + 0.5),
    ),
    "measured": (
        lambda x, p: pm.Normal("y", 2 * x + p, 1 / p, observed=SEEN[:, 0]),
        lambda p: stats.norm.logpdf(SEEN[:, 0], 2 * n + p, 1 / p),
    ),
    "overdispersed": (
        lambda x, p: pm.BetaBinomial("y", alpha=4 * p, beta=2, n=x, observed=SEEN[:, 0]),
        lambda p: np.nan_to_num(stats.betabinom.logpmf(SEEN[:, 0], n, 4 * p, 2), nan=-np.inf),
    ),
}


def parameters():
    return m.exp(pm.Flat("u")), m.sigmoid(pm.Flat("v"))


@pytest.mark.parametrize(
    ("prior", "use"), [*((x, "visits") for x in PRIORS), *(("poisson", x) for x in list(USES)[1:])]
)
def test_marginals_match_long_sums(prior, use):
    with pm.Model() as model:
        a, p = parameters()
        USES[use][0](PRIORS[prior][0](a, p), p)

    def exact(u, v):
        a, p = np.exp(u), special.expit(v)
        return special.logsumexp(PRIORS[prior][1](a, p) + USES[use][1](p), axis=0).sum()

    assert_marginal(model, exact, POINTS)


def test_the_window_follows_the_parameters():
    with pm.Model() as model:
        a, p = parameters()
        pm.Binomial("y", pm.Poisson("n", a, shape=3), p, observed=SEEN[:, 0])

    def thinned(u, v):
        return stats.poisson.logpmf(SEEN[:, 0], np.exp(u) * special.expit(v)).sum()

    assert_marginal(model, thinned, [(-20, 0), (0, 20), (11, -9)], rtol=1e-9)


def test_a_mode_beyond_the_whole_numbers_ends_the_sum():
    with pm.Model() as model:
        pm.Binomial("y", pm.Poisson("n", pm.math.exp(pm.Flat("u"))), 1e-20, observed=1)
    (logp,) = stabilise([total(repaired(model).logps)])
    for u in np.linspace(35.5, 37, 40):  # about 2**52
        assert not np.isfinite(evaluate([logp], {model.joint().values["u"]: u})[0])


def test_one_total_under_thousands_of_rows():
    y = np.random.default_rng(0).binomial(20, 0.6, 2000)
    with pm.Model() as model:
        a, p = parameters()
        pm.Binomial("y", pm.Poisson("n", a), p, observed=y)

    def exact(u, v):
        rows = stats.binom.logpmf(np.arange(21), n[20:200], special.expit(v)) @ np.bincount(
            y, None, 21
        )
        rest = stats.binom.logpmf(y, 19, special.expit(v)).sum() + stats.poisson.logpmf(
            19, np.exp(u)
        )
        return np.logaddexp(
            rest, special.logsumexp(rows + stats.poisson.logpmf(n[20:200, 0], np.exp(u)))
        )

    assert y.max() == 19
    assert_marginal(model, exact, [(3, 0.4), (3, -1), (3, 3)])


def test_a_lower_peak_beyond_a_deep_valley_counts():
    def bend(x, log):
        return -400 * log(x + 1) + 2.53 * x

    with pm.Model() as model:
        x = pm.DiscreteUniform("n", 0, 1108)
        pm.Potential("bend", bend(x, m.log) + pm.Flat("u") * x / 1000)

    def exact(u):
        return special.logsumexp(bend(n[:1109], np.log) + u * n[:1109] / 1000) - np.log(1109)

    assert "over all plausible counts" in pm.explain(model)
    assert_marginal(model, exact, [(-1,), (0,), (2,), (500,)])


LEFT = {
    "ties its elements together": lambda x: pm.Poisson("y", x.sum() + 1, observed=3),
    "no bound is known": lambda x: pm.Normal("y", m.sin(x), observed=SEEN[:, 0]),
    "bounds depend on unknown": lambda x: pm.Binomial("z", x, 0.5),
}


@pytest.mark.parametrize("reason", LEFT)
def test_other_counts_are_left_with_a_reason(reason):
    with pm.Model() as model:
        LEFT[reason](pm.Poisson("n", 4, shape=3))
    assert not repaired(model).draws
    assert reason in pm.explain(model)


def under_reporting():
    """The count that is seen says only what rate * share is."""
    rate = pm.Gamma("rate", 3, 0.2)
    total = pm.Poisson("total", rate, shape=2)
    pm.Deterministic("missed", m.sum(total) - 7)
    pm.Binomial("seen", total, 0.2, observed=[2, 5])
    return [("rate", same, stats.gamma(10, 0, 1 / 0.6)), ("missed", same, stats.nbinom(10, 3 / 11))]


def empty_sites_and_missed_visits():
    total = pm.ZeroInflatedPoisson("total", 0.7, 4, shape=2)
    pm.Binomial("seen", total[:, None], 0.3, observed=[[0, np.nan], [np.nan, 2]])
    k = np.arange(60)
    logp = np.log(0.3 * (k == 0) + 0.7 * stats.poisson.pmf(k, 4)) + k * np.log(0.7)
    second = special.logsumexp(logp + stats.binom.logpmf(k[:25, None], k, 0.3), axis=1)
    return [
        ("total", lambda x: x[..., 0], family.tabulated(k, logp)),
        ("total", lambda x: x[..., 1], stats.poisson(2.8, loc=2)),
        ("seen_missing", lambda x: x[..., 0], family.tabulated(k[:25], second)),
    ]


@pytest.mark.parametrize(
    "target", [under_reporting, empty_sites_and_missed_visits, *harness.DISCRETE]
)
def test_exact_posteriors(target):
    trace = harness.assert_samples(target, draws=3000)
    assert "accepted" not in trace.stat_names  # no Metropolis step


def test_the_harness_catches_a_dropped_sum(monkeypatch):
    monkeypatch.setattr(windows, "LOG_SUM", slice(0))
    with pytest.raises(AssertionError):
        harness.assert_samples(
            under_reporting, draws=1000, tune=100, chains=1, min_ess=0, max_treedepth=4
        )


def test_calibration():
    rng = np.random.default_rng(0)
    rate = rng.gamma(4, 2, COPIES)
    truth = {"rate": rate, "p": rng.beta(3, 3, COPIES), "n": rng.poisson(rate)}
    y = rng.binomial(truth["n"], truth["p"], (2, COPIES))
    with pm.Model():
        x = pm.Poisson("n", pm.Gamma("rate", 4, 0.5, shape=COPIES), initval=y.max(axis=0))
        pm.Binomial("y", x, pm.Beta("p", 3, 3, shape=COPIES), observed=y)
        trace = pm.sample(76, tune=150, chains=1, random_seed=1, **QUIET)
    rate, p, x = (np.vstack([x, trace[name][::4]]) for name, x in truth.items())
    likelihood = stats.binom.logpmf(y[:, None], x, p).sum(axis=0)
    assert pvalue_of_ranks([rate, p, x, likelihood], rng) > 1e-3


def test_a_count_needs_no_start():
    with pm.Model():
        pm.Binomial("y", pm.Poisson("n", pm.Gamma("rate", 2, 1), shape=3), 0.9, observed=SEEN[:, 0])
        trace = pm.sample(500, random_seed=1, **QUIET)
    assert_allclose(trace["rate"].mean(), 16 / 3.7, rtol=0.05)


def test_a_window_is_never_cut_silently(monkeypatch):
    monkeypatch.setattr(windows, "MOST_ALLOWED", 2**10)
    with pm.Model(), pytest.raises(ValueError, match="Summing out 'n' takes over 256 terms"):
        pm.Poisson("n", m.exp(pm.Normal("u", 0, 4)))
        pm.sample(random_seed=1, **QUIET)
