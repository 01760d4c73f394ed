import matplotlib.pyplot as plt
import numpy as np
import pytest

import ppl as pm
from ppl.stats.calibration import Calibration

QUIET = {"random_seed": 1, "progressbar": False}


def location_and_scale(name="mu", prior=1.0):
    with pm.Model() as model:
        mu, sigma = pm.Normal(name, 0, prior), pm.Lognormal("sigma", 0, 0.5)
        pm.Normal("y", mu, sigma, observed=np.zeros(5))
    return model


def test_a_right_model_passes_and_is_left_as_it_was():
    model = location_and_scale("<b>$x$")
    result = pm.sbc(model, 100, **QUIET)
    assert result.passed and result.verdict.startswith("Passed") and not result.failed
    assert list(result.ranks) == ["<b>$x$", "sigma", "log-likelihood"] and len(result.ranks) == 100
    assert not model.snapshot().observed_data["y"].any()
    assert "&lt;b&gt;" in result._repr_html_() and "<b>" not in result._repr_html_()
    assert [ax.get_title() for ax in result.plot().flat] == list(result.ranks)
    plt.close("all")


def test_a_density_that_disagrees_with_its_draws_fails():
    class Planted(pm.Normal):
        @staticmethod
        def draw(rng, shape, mu, sigma):
            return rng.normal(mu, 2 * sigma, shape)

    with pm.Model():
        Planted("y", pm.Normal("mu", 0, 3), 1, observed=np.zeros(5))
        result = pm.sbc(simulations=100, **QUIET)
    assert not result.passed and result.table["fault"]["mu"] == "too narrow"


def test_a_fit_that_ignores_its_data_fails_by_the_log_likelihood():
    with pm.Model() as model:
        mu = pm.Normal("mu")
        y = pm.Normal("y", mu, 1, observed=np.zeros(8))
        pm.Potential("undo", -pm.Normal.dist(mu, 1).logp(y))
    faults = pm.sbc(model, 60, **QUIET).table["fault"]
    assert faults.to_dict() == {"mu": "", "log-likelihood": "too low"}


def test_another_model_may_be_the_truth():
    result = pm.sbc(location_and_scale(prior=0.2), 60, simulate_from=location_and_scale(), **QUIET)
    assert result.table["fault"]["mu"] == "too narrow"


def test_the_verdict_has_few_false_alarms_and_names_each_fault():
    def judged(ranks, failed=()):
        return Calibration({i: {"x": x} for i, x in enumerate(ranks)}, dict.fromkeys(failed, "no"))

    rng = np.random.default_rng(1)
    assert sum(not judged(rng.random(200)).passed for _ in range(200)) <= 4
    shapes = {"too high": (1, 2), "too low": (2, 1), "too wide": (3, 3), "too narrow": (0.4, 0.4)}
    for fault, shape in shapes.items():
        assert f"{fault} for x" in judged(rng.beta(*shape, 200)).verdict
    unfair = judged(rng.random(100), failed=range(100, 120))
    assert not unfair.passed and "20 of 120 fits failed" in unfair.verdict


def test_a_prior_without_draws_is_refused():
    with pm.Model():
        pm.Normal("y", pm.Flat("mu"), observed=[0.0])
        with pytest.raises(ValueError, match="'mu'"):
            pm.sbc()
