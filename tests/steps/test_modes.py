"""The search for modes, jumps between them, relabelling and parallel tempering."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import ppl as pm
from ppl.steps.student_mixture import StudentMixture
from tests.steps import harness, multimodal
from tests.steps.harness import QUIET
from tests.steps.test_calibration import pvalue_of_ranks

TARGETS = [
    *(multimodal.gaussians, multimodal.square_root, multimodal.cauchy_conflict),
    *(multimodal.aliased_period, multimodal.prior_conflict, multimodal.rings),
]


@pytest.mark.parametrize("target", TARGETS)
def test_modes_get_their_weights_by_default(target):
    harness.assert_samples(target, draws=4000, min_ess=400, draw_on=False)


def test_the_harness_catches_a_run_without_jumps():
    with pytest.raises(AssertionError, match=r"ESS|MCSE"):
        harness.assert_samples(multimodal.square_root, draws=2000, find_modes=False, draw_on=False)


def test_the_harness_catches_jumps_without_their_jacobian(monkeypatch):
    monkeypatch.setattr(StudentMixture, "_log_heights", lambda self: np.log(self.shares))
    with pytest.raises(AssertionError, match="MCSE"):
        harness.assert_samples(lambda: multimodal.gaussians(widths=(0.5, 1.0)), draws=2000)


def test_the_harness_catches_a_ladder_that_ends_short_of_the_posterior(monkeypatch):
    original = pm.ParallelTempering.start

    def start(*arguments):
        transition = original(*arguments)
        transition.state["betas"][:] *= 0.7
        return transition

    monkeypatch.setattr(pm.ParallelTempering, "start", start)
    with pytest.raises(AssertionError, match="MCSE"):
        harness.assert_samples(harness.bounded, pm.ParallelTempering, draws=2000)


def test_the_sign_of_an_integrated_factor_takes_both_values():
    rng = np.random.default_rng(1)
    y = rng.normal(size=(60, 1)) * [1, 0.8, -0.7, 0.5, 0.9] + rng.normal(0, 0.5, (60, 5))

    def factor():
        mean = pm.Normal("loadings", shape=5) * pm.Normal("scores", shape=(60, 1))
        pm.Normal("y", mean, pm.HalfNormal("sd", 1, shape=5), observed=y)
        return [("loadings", lambda x: x[..., 0] > 0, stats.bernoulli(0.4999))]

    assert len(harness.assert_samples(factor, draws=1000).report.modes) == 2


def test_a_saddle_at_the_default_start_is_no_mode():
    rng = np.random.default_rng(1)
    walk = rng.normal(0, 0.15, (80, 1)).cumsum(axis=0)
    y = rng.poisson(np.exp(1 + walk * [1, -0.6, 0.8]))
    with pm.Model():
        f = pm.GaussianRandomWalk("f", sigma=1, init_dist=pm.Normal.dist(0, 1), shape=80)
        eta = f[:, None] * pm.Normal("loadings", shape=3) + pm.Normal("level", 0, 2, shape=3)
        pm.Poisson("y", pm.math.exp(eta), observed=y)
        assert "Found 2 modes" in pm.explain()


def test_a_mode_at_counts_far_above_the_start():
    def abundance():
        x = pm.Normal("x", 0, 4)
        pm.Binomial("seen", pm.Poisson("n", pm.math.exp(x)), 1e-4, observed=0)
        pm.Normal("square", x**2, 2, observed=81.0)

        def logp(x):
            return -(x**2) / 32 - 1e-4 * np.exp(x) - (x**2 - 81) ** 2 / 8

        return [("x", multimodal.same, multimodal.on_a_grid(logp, -12, 12))]

    harness.assert_samples(abundance, draws=500, tune=300)


def test_modes_of_many_elements_and_unequal_widths():
    trace = harness.assert_samples(lambda: multimodal.gaussians(size=30), draws=2000)
    weights = [mode["weight"] for mode in trace.report.modes]
    assert_allclose(weights, [0.7, 0.3], atol=0.04)
    assert_allclose([mode["at"]["x"][0] for mode in trace.report.modes], [9, -6], atol=0.2)


def test_explain_and_the_log_name_the_modes(caplog):
    with pm.Model(), caplog.at_level("INFO", "ppl"):
        multimodal.square_root()
        assert "Found 2 modes" in pm.explain()
        assert "find_modes=False" in pm.explain(find_modes=False).splitlines()[-2]
        pm.sample(100, random_seed=1, **QUIET)
        assert "at x = 2.99" in caplog.text and "at x = -2.99" in caplog.text
        assert "mode" not in pm.sample(100, step=pm.NUTS(), random_seed=1, **QUIET).stat_names


def test_a_start_in_a_minor_mode_is_left():
    with pm.Model():
        multimodal.gaussians(weights=(1e-9, 1.0), widths=(0.5, 1.0))
        trace = pm.sample(500, start={"x": [-6.0, -6.0]}, random_seed=1, **QUIET)
    assert trace["x"].min() > 0


@pytest.mark.parametrize("with_labels", [False, True])
def test_a_mixtures_chains_share_one_labelling(with_labels, caplog):
    rng = np.random.default_rng(0)
    centres, sizes = np.array([-5.0, 0.0, 6.0]), np.array([30, 60, 110])
    y = rng.normal(np.repeat(centres, sizes))
    with pm.Model(), caplog.at_level("INFO", "ppl"):
        w, mu = pm.Dirichlet("w", np.ones(3)), pm.Normal("mu", 0, 10, shape=3)
        if with_labels:
            pm.Normal("y", mu[pm.Categorical("z", w, shape=len(y))], 1, observed=y)
        else:
            pm.NormalMixture("y", w, mu, 1, observed=y)
        trace = pm.sample(random_seed=1, progressbar=False)
    assert "are exchangeable" in caplog.text and trace.report.ok
    means = [part.mean() for part in np.split(y, sizes.cumsum()[:-1])]
    assert_allclose(trace["mu"].mean(axis=0), means, atol=0.1)
    assert_allclose(trace["w"].mean(axis=0), (sizes + 1) / 203, atol=0.01)
    if with_labels:
        assert (trace["z"][:, 0] == 0).mean() > 0.99 and (trace["z"][:, -1] == 2).mean() > 0.99


@pytest.mark.parametrize("target", [*harness.CONTINUOUS, *TARGETS[1:3], multimodal.rings])
def test_parallel_tempering_passes_the_harness(target):
    harness.assert_samples(target, pm.ParallelTempering, draws=3000)


@pytest.mark.parametrize("make_step", [None, pm.ParallelTempering], ids=["jumps", "tempering"])
def test_calibration_with_two_modes(make_step):
    rng, draws, data = np.random.default_rng(0), [], []
    with pm.Model():
        pm.Normal("y", pm.Normal("x", 0.7, 1.5) ** 2, 0.2, observed=pm.Data("data", 0.0))
        for seed in range(100):
            truth = rng.normal(0.7, 1.5)
            data.append(rng.normal(truth**2, 0.2))
            pm.set_data({"data": data[-1]})
            step = make_step and make_step()
            trace = pm.sample(95, step, tune=200, chains=1, random_seed=seed, **QUIET)
            draws.append([truth, *trace["x"][::5]])
    x = np.transpose(draws)
    assert pvalue_of_ranks([x, stats.norm.logpdf(data, x**2, 0.2)], rng) > 1e-3


@pytest.mark.parametrize("target", [multimodal.square_root, multimodal.rings])
def test_draws_are_the_same_on_any_cores_in_workers_and_after_resuming(target, tmp_path):
    with pm.Model() as model:
        target()

    def draws(count=60, model=model, **more):
        return pm.sample(count, tune=200, model=model, random_seed=3, **QUIET, **more)["x"]

    expected = draws(cores=1)
    assert_array_equal(draws(cores=3), expected)
    assert_array_equal(draws(model=pickle.loads(pickle.dumps(model))), expected)
    with ThreadPoolExecutor(2) as executor:
        assert_array_equal(draws(executor=executor), expected)
    draws(25, store=tmp_path / "run")
    assert_array_equal(draws(store=tmp_path / "run", resume=True), expected)
    assert len(pm.load_trace(tmp_path / "run").report.modes) >= 2


def test_tempering_names_a_variable_that_it_cannot_hold():
    with pm.Model(), pytest.raises(ValueError, match="depends on 'k'"):
        x = pm.Normal("x", pm.Poisson("k", 3))
        pm.sample(10, step=pm.ParallelTempering([x]), **QUIET)


def test_tops_that_proved_to_be_one_mode_raise_no_doubt():
    from ppl.steps.modes.search import Tops
    from ppl.steps.modes.strategy import _is_chance

    def is_doubted(heights, modes):
        tops = Tops(None, np.array(heights), None, np.ones(len(heights)))
        return _is_chance(tops, [None] * modes, False)

    assert not is_doubted([0, -2, -20], modes=1)
    assert is_doubted([0, -2, -20], modes=2) and is_doubted([0, -20, -30], modes=1)
