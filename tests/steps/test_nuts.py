import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import ppl as pm
from ppl.steps.chain import Chain, Plan
from tests.steps import harness
from tests.steps.harness import QUIET


def gaussian(covariance, mean=0.0):
    x = pm.Flat("x", shape=len(covariance)) - mean
    pm.Potential("density", -0.5 * pm.math.dot(x, pm.math.dot(np.linalg.inv(covariance), x)))


def rotated(variances, seed=0):
    rotation = stats.ortho_group.rvs(len(variances), random_state=seed)
    return rotation * variances @ rotation.T


def learnt_covariance(chain):
    state = chain.transitions[0].state
    size, rank = state["size"], state["rank"]
    directions = state["directions"].reshape(-1, state["width"])[:rank, :size]
    root = np.eye(size) + directions.T * state["stretch"][:rank] @ directions
    root *= state["scale"][:size, None]
    return root @ root.T


def warmed_up(covariance, **settings):
    with pm.Model() as model:
        gaussian(covariance, mean=3.0)
        plan = Plan(model.joint(), [pm.NUTS(**settings)])
    chain = Chain(plan, np.zeros(len(covariance)), np.random.SeedSequence(0), tune=1000)
    chain.advance(1000)
    return chain


@pytest.mark.parametrize("target", harness.CONTINUOUS)
@pytest.mark.parametrize("metric", ["auto", "diag", "full"])
def test_finds_the_posterior(target, metric):
    harness.assert_samples(target, lambda: pm.NUTS(metric=metric), min_ess=2000)


def test_is_calibrated():
    assert harness.calibration_pvalue(thin=3) > 1e-3


@pytest.mark.parametrize(("step_scale", "depth"), [(1.0, 10), (0.45, 10), (0.45, 2)])
def test_stays_exact_with_a_coarse_fixed_step(step_scale, depth):
    # Large energy errors make the weights unequal, so that faults in the tree show.
    def target():
        pm.Gamma("x", alpha=2, beta=1)
        pm.Normal("y", 0, 3)
        return [("x", harness.same, stats.gamma(2)), ("y", harness.same, stats.norm(0, 3))]

    def step():
        return pm.NUTS(None, depth, scaling=1.0, step_scale=step_scale, adapt_step_size=False)

    harness.assert_samples(target, step, draws=100_000, min_ess=5000)


def test_halving_the_step_quarters_the_energy_error():
    def error(step_scale):
        with pm.Model():
            pm.Normal("x", 0, 1, shape=3)
            step = pm.NUTS(scaling=1.0, step_scale=step_scale, adapt_step_size=False)
            trace = pm.sample(1000, step, tune=50, random_seed=1, **QUIET)
        return np.abs(trace["energy_error"]).mean()

    assert_allclose(error(0.1) / error(0.05), 4, rtol=0.1)


@pytest.mark.parametrize("size", [2, 7, 30, 45])
def test_full_metric_recovers_a_gaussians_covariance(size):
    covariance = rotated(np.geomspace(1e-3, 1e3, size))
    learnt = learnt_covariance(warmed_up(covariance, metric="full"))
    assert_allclose(np.linalg.eigvals(np.linalg.solve(covariance, learnt)).real, 1, atol=1e-3)


def test_a_few_directions_among_many_are_found():
    covariance = rotated(np.r_[1e-3, 1e-2, 100.0, np.ones(197)])
    chain = warmed_up(covariance)
    remaining = np.linalg.eigvals(np.linalg.solve(covariance, learnt_covariance(chain))).real
    assert remaining.max() / remaining.min() < 30  # from 100,000
    assert chain.transitions[0].state["rank"] < 30


def test_correlations_cost_few_gradients_even_in_warm_up():
    with pm.Model():
        gaussian(rotated(np.geomspace(1e-4, 1e2, 20)), mean=3.0)
        trace = pm.sample(random_seed=1, **QUIET)
    assert pm.ess(trace.array("x")).min() / trace.report.n_gradients > 0.03


@pytest.mark.parametrize("is_cov", [True, False])
def test_a_given_matrix_is_the_metric(is_cov):
    covariance = rotated(np.geomspace(1e-3, 1e3, 5))
    scaling = covariance if is_cov else np.linalg.inv(covariance)
    chain = warmed_up(covariance, scaling=scaling, is_cov=is_cov)
    assert_allclose(learnt_covariance(chain), covariance, rtol=1e-6)


@pytest.mark.parametrize("tune", [0, 1, 5, 20])
def test_short_warm_ups_from_the_mode(tune):
    def target():
        pm.Normal("x", 0, 0.1, shape=3)
        return [("x", lambda x: x[..., 0], stats.norm(0, 0.1))]

    trace = harness.assert_samples(target, pm.NUTS, draws=3000, tune=tune)
    assert not trace["diverging"].any()


def test_a_point_as_scaling_gives_the_first_scales():
    harness.assert_samples(
        harness.scaled, lambda: pm.NUTS(scaling={"x": [0, 0, 0]}), 1000, tune=0, chains=8,
        start={"x": [2e-3, 2, 2e3]},
    )  # fmt: skip


def test_target_accept_is_met_and_nothing_adapts_afterwards():
    with pm.Model():
        pm.StudentT("x", nu=5, shape=20)
        for target in (0.6, 0.95):
            trace = pm.sample(target_accept=target, random_seed=1, **QUIET)
            assert abs(trace["mean_tree_accept"].mean() - target) < 0.25 * (1 - target)
            assert np.ptp(trace.stat_array("step_size_bar"), axis=1).max() == 0


def test_a_wall_gives_divergences_and_the_right_draws():
    def target():
        x = pm.Normal("x", 0, 1, initval=1.0)
        pm.Potential("wall", pm.math.switch(x > 0, 0.0, np.nan))
        return [("x", harness.same, stats.halfnorm())]

    assert harness.assert_samples(target)["diverging"].any()


def test_statistics_describe_the_draw():
    with pm.Model():
        pm.Normal("x", 0, np.array([1.0, 100.0]))
        trace = pm.sample(200, pm.NUTS(max_treedepth=3, scaling=1.0), random_seed=1, **QUIET)
    assert_allclose(trace["model_logp"], stats.norm(0, [1, 100]).logpdf(trace["x"]).sum(axis=1))
    assert (trace["energy"] >= -trace["model_logp"]).all()
    assert (trace["tree_size"] < 2 ** trace["depth"]).all()
    assert trace["reached_max_treedepth"].any()
    assert (trace["tree_size"][trace["reached_max_treedepth"]] == 7).all()


def test_discrete_variables_and_bad_settings_are_refused():
    with pm.Model():
        count, x = pm.Poisson("count", 3), pm.Normal("x", 0, 1, shape=2)
        assert repr(pm.NUTS()) == "NUTS: [x]"
        for arguments, mention in [
            ({"vars": [x, count]}, "discrete count"),
            ({"target_accept": 1}, "target_accept"),
            ({"scaling": np.ones(3)}, "scaling has shape"),
            ({"metric": "dense"}, "auto, diag, full"),
        ]:
            with pytest.raises(ValueError, match=mention):
                pm.NUTS(**arguments)


@pytest.mark.parametrize("step_scale", [1.5, 5.0])
def test_refined_steps_stay_exact(step_scale):
    # The curvature of a Gamma's logarithm grows without bound, so every split is in use.
    def target():
        pm.Gamma("x", alpha=2, beta=1)
        pm.Normal("y", 0, 3)
        return [("x", harness.same, stats.gamma(2)), ("y", harness.same, stats.norm(0, 3))]

    def step():
        return pm.NUTS(scaling=1.0, step_scale=step_scale, adapt_step_size=False, refine_steps=True)

    trace = harness.assert_samples(target, step, draws=30_000, min_ess=2000)
    assert trace.report.n_gradients > 1.03 * trace["tree_size"].sum()


def test_refined_steps_cross_a_jump_in_the_density():
    with pm.Model():
        x = pm.Normal("x", 0, 1)
        pm.Potential("jump", pm.math.switch(x > 0, -3.0, 0.0))
        trace = pm.sample(20_000, random_seed=1, **QUIET)
    below = stats.bernoulli(1 / (1 + np.exp(-3)))
    error = (trace["x"] < 0).mean() - below.mean()
    assert abs(error) < 4.5 * below.std() / np.sqrt(
        pm.ess(1.0 * (trace.array("x") < 0), method="mean")
    )
    assert not trace["diverging"].any()


def test_a_curved_ridge_gets_longer_trajectories_and_no_divergences():
    def target():
        x = pm.Normal("x", 0, 1)
        pm.Normal("y", pm.math.sin(2 * x), 0.1, shape=2)
        return [("x", harness.same, stats.norm())]

    trace = harness.assert_samples(target, draws=5000, min_ess=400)
    assert trace["diverging"].mean() <= 0.001
    with pm.Model():
        target()
        plain = pm.sample(step=pm.NUTS(), random_seed=1, **QUIET)
    assert trace["tree_size"].mean() > 1.3 * plain["tree_size"].mean()


def test_lengthened_trajectories_stay_exact():
    with pm.Model() as model:
        pm.Gamma("x", alpha=2, beta=1)
        step = pm.NUTS(scaling=1.0, step_scale=0.8, adapt_step_size=False, refine_steps=True)
    chain = Chain(Plan(model.joint(), [step]), np.zeros(1), np.random.SeedSequence(0), tune=0)
    chain.transitions[0].state["least_depth"] = 3
    positions, statistics = np.empty((100_000, 1)), np.empty((100_000, len(step.stats)))
    chain.advance(100_000, positions, statistics)
    assert np.median(statistics[:, 0]) >= 3
    harness.assert_moments_within_mcse(np.exp(positions.T), stats.gamma(2), min_ess=20_000)
