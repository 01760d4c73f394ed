"""Simulation-based calibration of each step method.

One model holds many independent copies of a problem, each with a truth drawn from the prior and
its own data. Steps that move all elements at once get the harness's one fit for each truth.
"""

import numpy as np
import pytest
from scipy import stats

import ppl as pm
from tests.steps import harness

COPIES = 400


def pvalue_of_ranks(quantities, rng):
    """Each has the truth in its first row and 19 draws in the rest. Ties are broken at random."""
    pvalues = []
    for x in quantities:
        ranks = (x[1:] < x[0]).sum(axis=0) + rng.integers((x[1:] == x[0]).sum(axis=0) + 1)
        pvalues.append(stats.chisquare(np.bincount(ranks // 4, minlength=5)).pvalue)
    return min(pvalues)


def labelled_pvalue(make_step, n_labels, thin=10, copies=COPIES):
    """A label picks the mean of three observations, whose precision is unknown."""
    rng = np.random.default_rng(0)
    p = np.arange(1, n_labels + 1) / np.arange(1, n_labels + 1).sum()
    truth = {"z": rng.choice(n_labels, copies, p=p), "tau": rng.gamma(3, 1 / 3, copies)}
    y = rng.normal(truth["z"], truth["tau"] ** -0.5, size=(3, copies))
    with pm.Model():
        z, tau = pm.Categorical("z", p, shape=copies), pm.Gamma("tau", 3, 3, shape=copies)
        pm.Normal("y", z, tau=tau, observed=y)
        trace = pm.sample(
            19 * thin, make_step(), tune=300, chains=1, random_seed=1, **harness.QUIET
        )
    z, tau = (np.vstack([truth[name], trace[name][::thin]]) for name in truth)
    likelihood = stats.norm.logpdf(y[:, None], z, tau**-0.5).sum(axis=0)
    return pvalue_of_ranks([z, tau, likelihood], rng)


SWEEPING = {
    "summed out": (lambda: None, 3),
    "Slice": (pm.Slice, 3),
    "Gibbs": (pm.Gibbs, 3),
    "Metropolis": (pm.Metropolis, 3),
    "ElemwiseCategorical": (pm.ElemwiseCategorical, 3),
    "CategoricalGibbsMetropolis": (pm.CategoricalGibbsMetropolis, 3),
    "proportional": (lambda: pm.CategoricalGibbsMetropolis(proposal="proportional"), 3),
    "BinaryGibbsMetropolis": (pm.BinaryGibbsMetropolis, 2),
    "CompoundStep": (lambda: pm.CompoundStep([pm.HamiltonianMC(), pm.Gibbs(["z"])]), 2),
}


@pytest.mark.parametrize("name", SWEEPING)
def test_steps_that_sweep_are_calibrated(name):
    assert labelled_pvalue(*SWEEPING[name], thin=30 if name == "Metropolis" else 10) > 1e-3


def test_binary_metropolis_is_calibrated():
    def steps():
        return [pm.BinaryMetropolis(), pm.Gibbs(["tau"])]

    assert labelled_pvalue(steps, 2, thin=300, copies=150) > 1e-3


def test_a_wrong_conditional_is_caught():
    def from_the_prior():
        return pm.Gibbs(conditionals={"tau": lambda point, rng: rng.gamma(3, 1 / 3, COPIES)})

    assert labelled_pvalue(from_the_prior, 3) < 1e-3


def hastings():
    def propose(point, rng):
        return {"mu": point["mu"] + rng.normal(), "sigma": point["sigma"] * rng.lognormal(0, 0.5)}

    return pm.MetropolisHastings(None, propose, lambda to, given: -np.log(to["sigma"]))


@pytest.mark.parametrize(
    ("step", "settings"),
    [(pm.DEMetropolisZ, {"thin": 30, "tune": 500}), (hastings, {"thin": 12, "tune": 30})],
)
def test_steps_that_move_all_at_once_are_calibrated(step, settings):
    assert harness.calibration_pvalue(step, fits=60, **settings) > 1e-3
