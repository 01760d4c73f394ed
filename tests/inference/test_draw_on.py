import logging
import os
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import special, stats

import ppl as pm
from ppl.runner import draw_on, recording
from ppl.stats import mixing
from tests.inference.long_runs import assert_same, normal
from tests.steps import harness

# With the repairs off, NUTS and Metropolis take turns, and each holds the other back.
PLAIN = {"marginalize": False, "collapse": False, "random_seed": 1, "progressbar": False}


def tied(mean=30):
    rate = pm.Gamma("rate", alpha=6, beta=6 / mean)
    pm.Poisson("count", mu=rate)
    exact = stats.gamma(6, scale=mean / 6), stats.nbinom(6, 6 / (6 + mean))
    return [("rate", harness.same, exact[0]), ("count", harness.same, exact[1])]


def slow(mean=30):
    with pm.Model() as model:
        tied(mean)
    return model


MODEL = slow()


def sample(draws=500, **arguments):
    return pm.sample(draws, **{"model": MODEL, "tune": 200, "chains": 2} | PLAIN | arguments)


@pytest.fixture(scope="module")
def thinned():
    return sample()


def interrupt(monkeypatch, after):
    """Ctrl-C, once a thinned chain has kept so many draws."""
    advance = recording.Recording.advance

    def interrupting(self, index, chain, count):
        if chain.snapshot()[0]["thin"] > 1 and chain.draw >= chain.tune + after:
            raise KeyboardInterrupt
        advance(self, index, chain, min(count, 50))

    monkeypatch.setattr(recording.Recording, "advance", interrupting)


def test_the_trace_is_a_longer_run_thinned(thinned):
    short, thin = sample(draw_on=False), thinned.report.thin
    assert not short.report.ok and short.report.thin == 1
    assert thinned.report.ok and thin > 1
    assert (thinned.nchains, len(thinned), thinned.report.n_draws) == (2, 500, 500)
    long = sample(500 * thin, draw_on=False)
    assert_same(thinned, long[thin - 1 :: thin])
    assert thinned.report.n_gradients >= long.report.n_gradients + short.report.n_gradients
    assert f"thinned by {thin}" in repr(thinned)


def test_it_passes_the_harness_only_by_drawing_on():
    harness.assert_samples(tied, draws=1000, **PLAIN)
    with pytest.raises(AssertionError, match="the ESS"):
        harness.assert_samples(tied, draws=1000, draw_on=False, **PLAIN)


def test_calibration():
    rng, ranks, thins = np.random.default_rng(0), [], []
    with pm.Model():
        tied()
        pm.Normal("y", pm.modelcontext(None)["count"], 15, observed=pm.Data("data", 0.0))
        for seed in range(60):
            count = rng.poisson(rate := rng.gamma(6, 5))
            pm.set_data({"data": rng.normal(count, 15)})
            trace = pm.sample(513, tune=100, chains=1, **PLAIN | {"random_seed": seed})
            ranks.append((trace["rate"][::27] < rate).sum())
            thins.append(trace.report.thin)
    assert np.median(thins) > 1
    assert stats.chisquare(np.bincount(np.array(ranks) // 4, minlength=5)).pvalue > 0.005


@pytest.mark.parametrize(("seed", "gaps"), [(1, []), (2, []), (3, [30, 50])])
def test_a_switch_point_with_a_hundredth_of_its_mass_at_the_first_days(seed, gaps):
    days = np.arange(74)
    counts = np.random.default_rng(45).poisson(np.where(days < 45, 18, 21))
    # The rates are conjugate, so each day's mass is a product of two Gamma integrals.
    rate, is_seen = 1 / counts.mean(), ~np.isin(days, gaps)
    totals, seen = (np.r_[0, x.cumsum()] for x in (counts * is_seen, is_seen))
    before = totals[:-1], seen[:-1]
    parts = [(1 + x, rate + n) for x, n in (before, (totals[-1] - before[0], seen[-1] - before[1]))]
    counts = np.where(is_seen, counts, np.nan)
    mass = special.softmax(sum(special.gammaln(a) - a * np.log(b) for a, b in parts))
    assert 0.005 < mass[:3].sum() < 0.02

    with pm.Model():
        switch = pm.DiscreteUniform("switch", 0, 73)
        early, late = pm.Exponential("early", rate), pm.Exponential("late", rate)
        pm.Poisson("counts", pm.math.switch(switch > days, early, late), observed=counts)
        trace = pm.sample(random_seed=seed, progressbar=False)
    assert not any("ESS" in text or "R-hat" in text for text in trace.report.warnings)
    for draws, exact in [
        (trace.array("switch") < 3, mass[:3].sum()),
        (trace.array("switch"), mass @ days),
        (trace.array("early"), mass @ np.divide(*parts[0])),
    ]:
        error = draws.std() / np.sqrt(pm.ess(1.0 * draws, method="mean"))
        assert abs(draws.mean() - exact) < harness.MOST_ERRORS * error


def test_it_says_what_it_does(capsys, caplog):
    thin = sample(progressbar=True).report.thin
    assert f"run longer and keep 1 draw in {thin} (" in capsys.readouterr().err
    with caplog.at_level(logging.INFO, logger="ppl"):
        sample()
    assert "run longer" in caplog.text
    assert "made longer" in pm.explain(MODEL) and "draw_on=False" in pm.explain(
        MODEL, draw_on=False
    )


@pytest.mark.parametrize(
    "arguments",
    [
        {"draws": 499},
        {"tune": 0},
        {"step": pm.Metropolis(model=MODEL)},
        {"callback": lambda trace, draw: None},
        {"target_ess": 150},
    ],
    ids=lambda arguments: next(iter(arguments)),
)
def test_what_the_user_has_chosen_is_left_alone(arguments):
    trace = sample(**arguments)
    assert trace.report.thin == 1
    assert_same(trace, sample(**arguments, draw_on=False))


def test_a_well_mixed_run_is_examined_once(monkeypatch):
    calls, examine = [], mixing.examine
    monkeypatch.setattr(mixing, "examine", lambda *given: calls.append(1) or examine(*given))
    trace = sample(1000, model=normal())
    assert (len(calls), trace.report.thin) == (1, 1)


def test_the_budget_is_kept_and_not_spent_in_vain(monkeypatch, thinned):
    works = []
    lengthen = draw_on.Run.lengthen
    monkeypatch.setattr(
        draw_on.Run, "lengthen", lambda run, thin: works.append(run.work) or lengthen(run, thin)
    )
    sample()
    short = sample(draw_on=False)
    for share in 0.1, 0.5:
        monkeypatch.setattr(draw_on, "BUDGET", budget := share * thinned.report.thin * works[0])
        trace = sample()
        assert trace.report.n_gradients <= 1.1 * budget / works[0] * short.report.n_gradients
        if share == 0.1:
            assert_same(trace, short)
            assert trace.report.warnings == short.report.warnings
    assert 1 < trace.report.thin < thinned.report.thin


def test_chains_in_separate_regions_get_one_short_round():
    with pm.Model() as model:
        k = pm.DiscreteUniform("k", 0, 10_000)
        pm.Potential("ends", -1.0 * pm.math.minimum(k, 10_000 - k))
    trace = sample(model=model, start=[{"k": 0}, {"k": 10_000}])
    assert trace.report.thin <= 16 and "R-hat" in trace.report.warnings[0]


def test_divergences_between_kept_draws_are_shown_and_follow_the_retry():
    with slow() as model:
        pm.Potential("wall", pm.math.switch(model["rate"] > 17, 0.0, -np.inf))
    trace = sample(model=model)
    thin, tune = trace.report.thin, trace.report.n_tune
    assert thin > 1 and tune == 400
    long = sample(500 * thin, model=model, tune=tune, target_accept=0.95, draw_on=False)
    flags = long.stat_array("diverging").reshape(2, 500, thin)
    assert flags.any(axis=2).sum() > flags[:, :, -1].sum()
    np.testing.assert_array_equal(trace.stat_array("diverging"), flags.any(axis=2))
    assert "divergences" in trace.report.warnings[0]


def test_memory_does_not_grow_with_the_thinning():
    peaks, thins = [], []
    for model in MODEL, slow(300):
        sample(model=model)
        tracemalloc.start()
        thins.append(sample(model=model).report.thin)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert thins[1] > 3 * thins[0] and peaks[1] < 1.5 * peaks[0]


def test_cores_executors_and_checks_do_not_change_the_draws(thinned):
    assert_same(sample(cores=1, compute_convergence_checks=False), thinned)
    with ThreadPoolExecutor(2) as pool:
        assert_same(sample(executor=pool), thinned)
    (one,) = pm.sample_many(slow, [30], draws=500, tune=200, chains=2, **PLAIN)
    assert one.report.thin > 1 and len(one) == 500


def test_warm_up_is_kept_unthinned(thinned):
    trace = sample(discard_tuned_samples=False)
    assert_same(trace[200:], thinned)
    assert_same(trace[:200], sample(discard_tuned_samples=False, draw_on=False)[:200])


def test_a_trace_is_continued(thinned):
    trace = sample(trace=thinned[:])
    assert len(trace) == 1000 and trace.report.ok
    assert_same(trace[:500], thinned)


def test_ctrl_c_returns_the_shorter_run(monkeypatch, caplog):
    interrupt(monkeypatch, after=100)
    trace = sample()
    assert_same(trace, sample(draw_on=False))
    assert trace.report.thin == 1 and not trace.report.ok and "interrupted" in caplog.text


@pytest.mark.parametrize("discard", [True, False])
def test_a_store_keeps_the_shorter_run_until_the_thinned_one_is_whole(
    tmp_path, monkeypatch, discard
):
    def commit_often(self, *measured):
        self.draws, self.seconds = 150, 0.0

    monkeypatch.setattr(os, "fsync", lambda file: None)
    monkeypatch.setattr(recording.Pace, "update", commit_often)
    settings = {"discard_tuned_samples": discard}
    stored = settings | {"store": tmp_path, "resume": True}
    with monkeypatch.context() as patch:
        interrupt(patch, after=200)
        part = sample(**stored)
    for trace in part, pm.load_trace(tmp_path):
        assert_same(trace, sample(**settings, draw_on=False))
    for draws in 500, 700:
        unbroken = sample(draws, **settings)
        for trace in sample(draws, **stored), pm.load_trace(tmp_path):
            assert_same(trace, unbroken)
            assert trace.report.thin == unbroken.report.thin > 1
            assert trace.report.n_draws == draws and trace.report.ok
