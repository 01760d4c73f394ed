import logging

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import ppl as pm
from ppl.steps.chain import Chain, Plan
from tests.steps import family, harness
from tests.steps.harness import QUIET


def proportional():
    return pm.CategoricalGibbsMetropolis(proposal="proportional")


@pytest.mark.parametrize("target", [*harness.CONTINUOUS, family.group_rates])
@pytest.mark.parametrize("step", [pm.Slice, pm.HamiltonianMC, pm.DEMetropolisZ])
def test_continuous_steps(step, target):
    harness.assert_samples(target, step, draws=30_000 if step is pm.DEMetropolisZ else 4000)


@pytest.mark.parametrize("step", [pm.Slice, pm.HamiltonianMC, pm.DEMetropolisZ, None])
def test_steps_follow_what_another_step_moves(step):
    harness.assert_samples(harness.mixed, step or (lambda: pm.Gibbs(["rate"])))


@pytest.mark.parametrize("step", [pm.Slice, pm.Metropolis, pm.Gibbs])
def test_neighbouring_continuous_elements(step):
    harness.assert_samples(family.autoregression, step)


@pytest.mark.parametrize(
    "step",
    [
        lambda: pm.Slice(w=0.3, tune=False, iter_limit=2),
        lambda: pm.HamiltonianMC(scaling=[1, 1], step_scale=1.2, adapt_step_size=False),
        lambda: pm.DEMetropolisZ(proposal_dist=pm.NormalProposal, tune="scaling", lamb=0.5),
        lambda: pm.DEMetropolisZ(tune=None),
    ],
)
def test_crude_settings_are_still_exact(step):
    harness.assert_samples(harness.bounded, step, draws=20_000)


@pytest.mark.parametrize("target", [family.spins, family.selection])
@pytest.mark.parametrize(
    "step",
    [
        pm.BinaryGibbsMetropolis,
        pm.BinaryMetropolis,
        pm.CategoricalGibbsMetropolis,
        proportional,
        pm.Gibbs,
    ],
)
def test_binary_steps(step, target):
    harness.assert_samples(target, step, draws=50_000 if step is pm.BinaryMetropolis else 5000)


@pytest.mark.parametrize("target", [family.labels, family.markov_labels])
@pytest.mark.parametrize(
    "step", [pm.CategoricalGibbsMetropolis, proportional, pm.ElemwiseCategorical, pm.Metropolis]
)
def test_categorical_steps(step, target):
    harness.assert_samples(target, step, draws=5000)


@pytest.mark.parametrize("order", [list(range(13)), list(range(13))[::-1]])
def test_a_given_order(order):
    harness.assert_samples(family.spins, lambda: pm.BinaryGibbsMetropolis(order=order), draws=5000)


def test_imputed_counts_each_tune_their_own_walk():
    trace = harness.assert_samples(family.imputed_counts, draws=5000)
    assert 0.35 < trace["accept"].mean() < 0.55


@pytest.mark.parametrize(
    "step", [pm.BinaryGibbsMetropolis, pm.CategoricalGibbsMetropolis, proportional]
)
def test_fair_bits_do_not_flip_in_lockstep(step):
    with pm.Model():
        pm.Bernoulli("z", 0.5, shape=2)
        z = pm.sample(2000, step(), chains=1, random_seed=1, **QUIET)["z"]
    assert abs(np.mean(z[:, 0] == z[:, 1]) - 0.5) < 0.06


def test_assignment_follows_the_variable(caplog):
    with pm.Model(), caplog.at_level(logging.INFO, "ppl"):
        pm.Bernoulli("bit", 0.5)
        pm.Categorical("two", [0.5, 0.5])
        pm.Categorical("label", [0.2, 0.3, 0.5])
        pm.Poisson("count", 3.0)
        pm.Normal("y", pm.as_op()(lambda x: 2 * x)(pm.Normal("boxed")), observed=0.0)
        pm.sample(5, tune=5, chains=1, marginalize=False, **QUIET)
    for line in (
        "BinaryGibbsMetropolis: [bit, two]",
        "CategoricalGibbsMetropolis: [label]",
        "Metropolis: [count]",
        "Slice: [boxed]",
    ):
        assert line in caplog.text


@pytest.mark.parametrize(
    ("declare", "step"),
    [
        (lambda: pm.Bernoulli("z", 0.5, shape=5000), pm.BinaryGibbsMetropolis),
        (lambda: pm.Categorical("z", np.ones(3), shape=5000), pm.CategoricalGibbsMetropolis),
        (lambda: pm.Categorical("z", np.ones(3), shape=5000), pm.Gibbs),
        (lambda: pm.Poisson("z", 3.0, shape=5000), pm.Metropolis),
        (lambda: pm.Normal("z", shape=5000), pm.Slice),
    ],
)
def test_a_sweep_evaluates_the_model_a_few_times_not_once_an_element(declare, step, caplog):
    calls = []
    counter = pm.as_op()(lambda x: calls.append(1) or x)
    with pm.Model():
        shift = pm.Normal("shift")
        z = declare()
        pm.Normal("y", z + counter(shift), observed=np.ones(5000))
        plan = Plan(pm.modelcontext(None).joint(), [step([z])])
    chain = Chain(plan, plan.joint.start_state(), np.random.SeedSequence(1), tune=0)
    calls.clear()
    chain.advance(10)
    assert 10 <= len(calls) < 400 and "slow" not in caplog.text


def test_entangled_elements_are_sampled_with_a_warning(caplog):
    with pm.Model():
        z = pm.Bernoulli("z", 0.5, shape=100)
        pm.Potential("all", -0.5 * (z.sum() - 20.0) ** 2)
        total = pm.sample(1000, chains=2, tune=100, random_seed=1, **QUIET).array("z").sum(-1)
    k = np.arange(101)
    exact = family.tabulated(k, stats.binom.logpmf(k, 100, 0.5) - 0.5 * (k - 20) ** 2)
    harness.assert_moments_within_mcse(total, exact)
    assert "slow on 'z'" in caplog.text


def test_a_long_index_never_leaves_its_table():
    with pm.Model():
        k = pm.Poisson("k", 2.0, shape=20, initval=np.zeros(20, int))
        pm.Normal("y", pm.math.constant(np.array([0, 0, 0]))[k], observed=np.zeros(20))
        k = pm.sample(2000, chains=1, random_seed=1, **QUIET)["k"]
    assert_allclose(np.bincount(k.ravel()) / k.size, [0.2, 0.4, 0.4], atol=0.03)


def test_hmc_follows_its_path_length_and_step_scale():
    with pm.Model():
        pm.Normal("x")
        step = pm.HamiltonianMC(path_length=3.0, step_scale=0.1, scaling=[1], adapt_step_size=False)
        trace = pm.sample(2000, step, chains=1, tune=0, random_seed=1, **QUIET)
    assert_allclose([trace[k].mean() for k in ("step_size", "path_length")], [0.1, 3.0], rtol=0.03)
    assert trace["accepted"].mean() > 0.99


def test_a_restored_chain_continues_the_same_draws():
    with pm.Model() as model:
        family.group_rates()
        family.spins()
        x, bit, count = (
            pm.Normal("x", shape=2),
            pm.Bernoulli("bit", 0.3),
            pm.Poisson("n", 3, shape=20),
        )
        steps = [pm.Slice(["rate"]), pm.BinaryGibbsMetropolis(["z"]), pm.DEMetropolisZ([x])]
        steps += [pm.HamiltonianMC([x]), pm.BinaryMetropolis([bit]), pm.Metropolis([count])]
        steps += [pm.Gibbs([x, "rate"], {x: lambda point, rng: rng.normal(size=2)})]
    plan = Plan(model.joint(), steps)
    first, second = (
        Chain(plan, plan.joint.start_state(), np.random.SeedSequence(seed), 200) for seed in (1, 2)
    )
    first.advance(130)
    second.restore(first.snapshot())
    first.advance(120)
    second.advance(120)
    assert_array_equal(first.position, second.position)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: pm.Slice(["label"]), "discrete label"),
        (lambda: pm.Slice(w=[1, 2]), "w has shape"),
        (lambda: pm.HamiltonianMC(path_length=0), "path_length"),
        (lambda: pm.DEMetropolisZ(tune=True), "tune must be"),
        (lambda: pm.DEMetropolisZ(proposal_dist=print), "proposal_dist"),
        (lambda: pm.BinaryGibbsMetropolis(["label"]), "two fixed values.*'label'"),
        (lambda: pm.BinaryMetropolis(["x"]), "'x' is Normal"),
        (lambda: pm.CategoricalGibbsMetropolis(["count"]), "'count' is Poisson; use pm.Metropolis"),
        (lambda: pm.CategoricalGibbsMetropolis(proposal="any"), "proposal must be"),
        (lambda: pm.CategoricalGibbsMetropolis(order=[1]), "permutation"),
        (lambda: pm.ElemwiseCategorical(["label"], values=[0, 1]), "leaves out.*'label'"),
    ],
)
def test_refusals_name_the_cause(make, message):
    with pm.Model():
        pm.Normal("x"), pm.Categorical("label", np.ones(3)), pm.Poisson("count", 3.0)
        with pytest.raises(ValueError, match=message):
            make()
