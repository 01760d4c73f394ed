import _thread
import logging
import subprocess
import sys
import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import ppl as pm
from ppl.runner import recording
from tests.steps import harness
from tests.steps.harness import QUIET


@pytest.fixture
def model():
    with pm.Model() as model:
        mu, sigma = pm.Normal("mu", 0, 1, shape=2), pm.HalfNormal("sigma", 1)
        pm.Deterministic("total", mu.sum())
        pm.Normal("y", mu[0], sigma, observed=[0.1, -0.4, 0.8])
        yield model


def sample(draws=50, *arguments, **keywords):
    return pm.sample(draws, *arguments, **{"tune": 100, "random_seed": 1, **QUIET, **keywords})


class Stay(pm.StepMethod):
    def step(self, x, context):
        return x


@pytest.mark.parametrize("method", [pm.Metropolis, pm.NUTS])
def test_the_coin_with_start_in_third_place(method):
    with pm.Model():
        theta = pm.Beta("theta", alpha=12, beta=12)
        pm.Binomial("y", n=50, p=theta, observed=10)
        trace = pm.sample(20_000, method(), pm.find_MAP(), random_seed=1)
    assert trace["theta"].shape == (80_000,)
    assert trace.report.ok
    harness.assert_moments_within_mcse(trace.array("theta"), stats.beta(22, 52), 10_000)


def test_a_seed_fixes_the_draws_whatever_the_cores_and_chains(model):
    whole = sample(cores=1).array("mu")
    assert len({chain.tobytes() for chain in whole}) == 4
    assert_array_equal(sample(cores=3).array("mu"), whole)
    assert_array_equal(sample(callback=lambda trace, draw: None).array("mu"), whole)
    later = sample(chains=2, chain_idx=2)
    assert later.chains == [2, 3]
    assert_array_equal(later.array("mu"), whole[2:])


def test_kinds_of_seed(model):
    for make in (lambda: [3, 3], lambda: np.random.default_rng(3), lambda: np.int32(3)):
        first, second = (sample(random_seed=make(), chains=2).array("mu") for _ in range(2))
        assert_array_equal(first, second)
        assert (first[0] != first[1]).all()
    assert (sample(random_seed=None)["mu"] != sample(random_seed=None)["mu"]).all()


def test_starts_are_partial_on_either_scale_and_for_each_chain(model):
    trace = sample(1, Stay(), start=[{"sigma": 3.0}, {"sigma_log__": 0.0, "mu": [1, 2]}])
    assert_allclose(trace["sigma"], [3, 1])
    assert_allclose(trace["mu"], [[0, 0], [1, 2]])


def test_an_impossible_start_names_the_variable(model):
    with pytest.raises(pm.SamplingError, match="sigma"):
        sample(initvals={"sigma": -3.0})


def test_a_start_without_a_gradient_names_the_element():
    with pm.Model():
        x = pm.Normal("x", 0, 1, shape=2)
        pm.Potential("cusp", -pm.math.sqrt(x[1]))
        with pytest.raises(pm.SamplingError, match=r"x\[1\]"):
            sample(step=pm.NUTS())


@pytest.mark.parametrize("init", ["adapt_diag", "jitter+adapt_full", "map", "ADVI", None])
def test_each_init_samples(init):
    harness.assert_samples(harness.bounded, draws=2000, init=init)


def test_tuning_draws_can_be_kept(model):
    kept = sample(5.0, tune=30, discard_tuned_samples=False)
    assert_array_equal(kept.stat_array("tune")[0], np.arange(35) < 30)
    assert_array_equal(kept[30:]["mu"], sample(5, tune=30)["mu"])
    assert (kept.report.n_tune, kept.report.n_draws) == (30, 5)
    assert kept.report.n_gradients >= kept["tree_size"].sum()


def test_a_trace_is_continued_from_its_last_points(model):
    trace = sample(20, chains=2)
    last = trace.array("mu")[:, -1]
    assert sample(10, Stay(), trace=trace) is trace
    assert len(trace) == 30
    assert_array_equal(trace.array("mu")[:, -1], last)


def test_recording_some_variables_or_in_blocks_changes_no_draw(model, monkeypatch):
    whole = sample()
    assert sample(trace=[model["total"]]).varnames == ["total"]
    monkeypatch.setattr(recording, "WHOLE_VALUES", 0)
    monkeypatch.setattr(recording, "BLOCK_VALUES", 20)
    in_blocks = sample()
    assert in_blocks.varnames == whole.varnames
    for name in whole.varnames:
        assert_allclose(in_blocks[name], whole[name], rtol=1e-14)


def test_settings_reach_assigned_steps_and_leave_the_users_alone():
    with pm.Model():
        harness.mixed()
        trace = sample(500, max_treedepth=1, metropolis={"scaling": 7, "tune": False})
        assert (trace["depth"] == 1).all()
        assert (trace["scaling"] == 7).all()
        step = pm.NUTS()
        assert sample(500, step, target_accept=0.99)["mean_tree_accept"].mean() > 0.95
        assert step.target_accept == 0.8


def test_a_function_without_a_gradient_gets_another_method(caplog):
    def target():
        @pm.as_op(itypes=["dscalar"], otypes=["dscalar"])
        def double(x):
            return 2 * x

        pm.Normal("y", double(pm.Normal("x", 0, 1)), 1, observed=1.0)
        pm.Normal("other", 0, 1)
        return [("x", harness.same, stats.norm(0.4, np.sqrt(0.2)))]

    trace = harness.assert_samples(target, draws=1500, tune=300, chains=2, min_ess=200)
    assert "double has no gradient" in caplog.text
    assert "diverging" in trace.stat_names


def test_a_callback_sees_each_draw_and_can_stop_the_run(model):
    seen = []

    def callback(trace, draw):
        seen.append(draw)
        assert trace["sigma"][-1] == pytest.approx(draw.point["sigma"])
        if len(trace) == 25:
            raise KeyboardInterrupt

    trace = sample(1000, tune=10, chains=1, callback=callback)
    assert [draw.tuning for draw in seen] == [True] * 10 + [False] * 15
    assert_allclose(trace["sigma"], [draw.point["sigma"] for draw in seen[10:]])


def test_ctrl_c_returns_the_start_of_every_chain(model, monkeypatch, caplog):
    advance, fired = recording.Recording.advance, threading.Lock()

    def interrupting(self, *arguments):
        advance(self, *arguments)
        if min(self.lengths) > 0 and fired.acquire(blocking=False):
            _thread.interrupt_main()

    with monkeypatch.context() as patch:
        patch.setattr(recording.Recording, "advance", interrupting)
        trace = sample(2_000_000, cores=1, chains=2)
    assert trace.nchains == 2
    assert 0 < len(trace) < 2_000_000
    assert "interrupted" in caplog.text
    assert_allclose(trace["mu"], sample(len(trace), chains=2)["mu"], rtol=1e-14)


def test_an_interruption_in_warm_up_is_passed_on(model):
    def callback(trace, draw):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        sample(callback=callback)


def test_transforms_are_announced_once(model, caplog):
    with caplog.at_level(logging.INFO, logger="ppl"):
        sample()
    assert caplog.text.count("sigma_log__") == 1


def test_progress_counts_all_draws(model, capsys):
    sample(progressbar=True)
    assert "100% 600/600" in capsys.readouterr().err


def test_inference_data_and_the_reference_backend(model):
    idata = sample(5, tune=5, chains=1, backend="autograd", return_inferencedata=True)
    assert_allclose(idata.posterior["mu"], sample(5, tune=5, chains=1).array("mu"), rtol=1e-6)


@pytest.mark.parametrize(
    ("arguments", "mention"),
    [
        ({"draws": -1}, "draws"),
        ({"draws": 10.5}, "draws"),
        ({"draws": 1e13}, "GiB"),
        ({"tune": "many"}, "tune"),
        ({"chains": 0}, "chains"),
        ({"cores": 0}, "cores"),
        ({"chains": 3, "random_seed": [1, 2]}, "2 seeds for 3 chains"),
        ({"random_seed": "one"}, "random_seed"),
        ({"chains": 3, "start": [{}, {}]}, "2 points for 3 chains"),
        ({"start": {"nu": 1}}, "nu"),
        ({"start": {}, "initvals": {}}, "once"),
        ({"init": "best"}, "adapt_diag"),
        ({"step": pm.NUTS}, "brackets"),
        ({"trace": ["y"]}, "'y'"),
        ({"target_accept": 95}, "target_accept"),
        ({"max_tree_depth": 5}, "Did you mean 'max_treedepth'"),
    ],
)
def test_bad_arguments_are_named(model, arguments, mention):
    with pytest.raises((ValueError, TypeError), match=mention):
        sample(**arguments)


def test_a_step_of_another_model_is_refused():
    with pm.Model():
        pm.Normal("mu", 0, 1)
        step = pm.NUTS()
    with pm.Model():
        pm.Normal("mu", 0, 1)
        with pytest.raises(ValueError, match="another model"):
            sample(step=step)


def test_sampling_imports_nothing_heavy():
    script = """
import sys, ppl as pm
with pm.Model():
    pm.Binomial("y", n=50, p=pm.Beta("p", 12, 12), observed=10)
    pm.sample(progressbar=False)
heavy = {"numba", "pandas", "matplotlib", "scipy.stats", "scipy.linalg", "xarray", "threadpoolctl"}
assert not heavy & set(sys.modules), heavy & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
