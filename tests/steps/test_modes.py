"""The search for modes, jumps between them, relabelling and parallel tempering."""

import pickle
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import ppl as pm
from ppl.compiler import compile_density
from ppl.steps.chain import Plan
from ppl.steps.modes import survey
from ppl.steps.modes.explore import Found
from ppl.steps.modes.search import Tops
from ppl.steps.modes.strategy import _is_chance
from ppl.steps.split import choice as split_choice
from ppl.steps.student_mixture import StudentMixture
from ppl.structure.recipe import Recipe
from ppl.structure.repair import Decision, total
from ppl.structure.rough_sums import roughly_summed
from tests.steps import harness, multimodal, switches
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


def count_with_a_far_mode(centre, alpha=None):
    """The far mode's basin begins where the count's window is already wide."""
    x = pm.Normal("x", 0, 10)
    mean, chance = pm.math.exp(x), np.exp(-centre)
    n = pm.NegativeBinomial("n", mu=mean, alpha=alpha) if alpha else pm.Poisson("n", mean)
    pm.Binomial("seen", n, chance, observed=0)
    pm.Potential("peaks", pm.math.logaddexp(-(x**2) / 2 - 4, -50 * (x - centre) ** 2))

    def logp(x):
        seen = chance * np.exp(x)
        unseen = -alpha * np.log1p(seen / alpha) if alpha else -seen
        return -(x**2) / 200 + unseen + np.logaddexp(-(x**2) / 2 - 4, -50 * (x - centre) ** 2)

    return [("x", multimodal.same, multimodal.on_a_grid(logp, -8, centre + 1))]


def test_a_mode_whose_whole_basin_has_wide_windows():
    harness.assert_samples(lambda: count_with_a_far_mode(14), draws=300, tune=300, min_ess=300)


@pytest.mark.parametrize(("centre", "alpha"), [(19, None), (8, 0.5), (9, 3.0)])
def test_far_modes_of_counts_are_weighed(centre, alpha):
    with pm.Model():
        ((_, _, exact),) = count_with_a_far_mode(centre, alpha)
        (far,) = re.findall(rf"about (\d+)% at x = {centre - 1}\.9", pm.explain())
    assert abs(int(far) / 100 - exact.sf(centre - 1)) < 0.04


@pytest.mark.parametrize("alpha", [None, 0.5, 3.0])
def test_rough_sums_follow_the_exact_ones_to_any_count(alpha):
    with pm.Model() as model:
        count_with_a_far_mode(25, alpha)
    joint, x = model.joint(), np.arange(-3.0, 25, 3)
    summed = Recipe(frozenset("x"), frozenset(["marginalize"])).target(joint).logps
    rest = [term.logp for term in joint.terms if term.name in ("x", "peaks")]
    density = compile_density(total(roughly_summed(summed)) - total(rest), [joint.values["x"]])
    seen = np.exp(x - 25)
    exact = [-alpha * np.log1p(seen / alpha), -seen / (1 + seen / alpha)] if alpha else [-seen] * 2
    assert_allclose(np.transpose([density([at]) for at in x]), exact, atol=0.2 if alpha else 0.01)


def test_a_mode_of_counts_too_large_to_sum_is_refused():
    with pm.Model(), pytest.raises(ValueError, match="Summing out 'n' takes over"):
        count_with_a_far_mode(24)
        pm.sample(random_seed=1, **QUIET)


def sinusoid(t, amplitude, highest):
    """With the amplitudes integrated out, the frequency's density is known."""
    y = np.random.default_rng(0).normal(amplitude * np.sin(2 * np.pi * 0.37 * t + 0.6))
    angle = 2 * np.pi * pm.Uniform("f", 0.1, highest) * t
    a, b = pm.Normal("a"), pm.Normal("b")
    pm.Normal("y", a * pm.math.sin(angle) + b * pm.math.cos(angle), 1, observed=y)

    def logp(f):
        x = np.c_[np.sin(2 * np.pi * f * t), np.cos(2 * np.pi * f * t)]
        return switches.evidence(x, y, np.ones(2))

    return np.vectorize(logp)


@pytest.fixture
def searched(monkeypatch):
    """The cost of a gradient, for each density that is searched."""
    costs, explore = [], survey.explore

    def noting(joint, target, density, *rest):
        costs.append(density.function.cost)
        return explore(joint, target, density, *rest)

    monkeypatch.setattr(survey, "explore", noting)
    return costs


def test_a_period_is_found_on_a_few_of_many_rows(searched):
    with pm.Model() as model:
        logp = sinusoid(np.random.default_rng(1).uniform(0, 30, 20_000), 1.0, 1.0)
        trace = pm.sample(250, chains=2, random_seed=1, **QUIET)
    assert searched == [pytest.approx(model.joint().density().function.cost / 20, rel=0.2)]
    assert trace["tree_size"].mean() < 2.5  # split HMC, which is fitted again at that peak
    edges = np.linspace(0.3693, 0.3707, 101)
    heights = logp((edges[1:] + edges[:-1]) / 2)
    exact = stats.rv_histogram((np.exp(heights - heights.max()), edges), density=True)
    harness.assert_moments_within_mcse(trace.array("f"), exact, min_ess=100)


def test_split_hmc_gets_a_second_trial_at_the_peak(monkeypatch):
    refused = None, Decision("Did not use split HMC: a planted refusal.", is_used=False)
    monkeypatch.setattr(split_choice, "choose_split", lambda *_: refused)
    with pm.Model():
        sinusoid(np.random.default_rng(1).uniform(0, 10, 15_000), 1.0, 1.0)
        trace = pm.sample(50, chains=2, random_seed=1, **QUIET)
    assert trace.report.plan[0].startswith("Step methods: SplitHMC") and trace.report.n_tune == 20
    assert abs(trace["f"] - 0.37).max() < 0.005


def test_aliases_of_a_period_survive_the_subset(searched):
    with pm.Model():
        sinusoid(np.arange(8000) % 20 + 1e-9 * np.arange(8000), 1.0, 1.0)
        line = pm.explain(split_hmc=False)
    assert len(searched) == 1 and "Found 2 modes" in line
    found = sorted(map(float, re.findall(r"about 50% at f = ([\d.]+\d)", line)))
    assert_allclose(found, [0.37, 0.63], atol=0.002)


def test_a_period_too_faint_for_a_subset_is_sought_in_more_rows(searched):
    with pm.Model():
        logp = sinusoid(np.random.default_rng(1).uniform(0, 15, 6000), 0.15, 1.0)
        start = survey.survey(Plan(pm.modelcontext(None).joint(), [pm.NUTS()])).places[0]
    grid = np.linspace(0.1, 1, 300)
    assert len(searched) == 2 and abs(start["f"] - grid[logp(grid).argmax()]) < 0.003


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


def is_doubted(heights, modes, hits=None, arrivals=None):
    hits = np.ones(len(heights)) if hits is None else np.array(hits)
    tops = Tops(None, np.array(heights), None, hits)
    found = Found(None, tops, False, 0, len(hits), arrivals or hits.sum())
    return _is_chance(found, [None] * modes, False)


def test_tops_that_proved_to_be_one_mode_raise_no_doubt():
    assert not is_doubted([0, -2, -20], modes=1)
    assert is_doubted([0, -2, -20], modes=2) and is_doubted([0, -20, -30], modes=1)


def test_tops_that_most_of_a_few_climbs_reach_raise_no_doubt():
    assert not is_doubted([0, -20], modes=1, hits=[2, 1])
    assert not is_doubted([0, -1, -20], modes=2, hits=[2, 2, 1])
    assert is_doubted([0, -20], modes=1, hits=[1, 2])
    assert is_doubted([0, -1], modes=2, hits=[2, 1])
    assert is_doubted([0, -20, -30], modes=1, hits=[2, 1, 1])
    assert is_doubted([0, -10], modes=1, hits=[2, 1], arrivals=40)  # the low tops were dropped
