import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import ppl as pm
from ppl.steps.chain import Chain, Plan
from tests.steps import harness
from tests.steps.harness import QUIET


class IntegerWalk(pm.StepMethod):
    stats = {"moved": bool, "visits": int}

    def initial_state(self, size):
        return {"visits": 0}

    def step(self, x, context):
        context.state["visits"] += 1
        proposal = x + context.rng.integers(-3, 4, x.size)
        moved = context.logp(proposal) - context.logp(x) > -context.rng.exponential()
        return (proposal if moved else x), {"moved": moved, "visits": context.state["visits"]}


class ExactRate(pm.StepMethod):
    def step(self, x, context):
        return np.log(context.rng.gamma(6 + context.point["count"], 1 / 3))


def test_a_python_step_mixes_with_an_assigned_native_one():
    trace = harness.assert_samples(harness.mixed, lambda: IntegerWalk("count"), 3000, tune=200)
    assert_array_equal(trace.stat_array("visits"), [np.arange(201, 3201)] * 4)
    assert trace["moved"].dtype == bool
    assert "diverging" in trace.stat_names


def test_a_python_step_reads_other_variables_by_name():
    harness.assert_samples(harness.mixed, lambda: ExactRate("rate"), 3000, tune=200)


def test_compound_of_native_steps():
    harness.assert_samples(
        harness.bounded, lambda: pm.CompoundStep([pm.NUTS("p"), pm.Metropolis("rate")])
    )


@pytest.mark.parametrize(
    ("step", "error", "mention"),
    [
        (lambda x, context: 1 / 0, ZeroDivisionError, "division"),
        (lambda x, context: None, ValueError, "1 finite values"),
        (lambda x, context: x + 0.5, ValueError, "not whole"),
        (lambda x, context: (x, {"extra": 1}), ValueError, "extra"),
        (lambda x, context: context.logp_and_gradient(x), TypeError, "needs_gradient"),
    ],
)
def test_faults_in_a_python_step_reach_the_user(step, error, mention):
    faulty = type("Faulty", (pm.StepMethod,), {"step": staticmethod(step)})
    with pm.Model():
        harness.mixed()
        with pytest.raises(error, match=mention):
            pm.sample(10, faulty("count"), **QUIET)


def draws_of(chain, plan, blocks):
    rows = []
    for count in blocks:
        positions, stats = np.empty((count, chain.position.size)), np.empty((count, plan.n_stats))
        assert chain.advance(count, positions, stats)
        rows.append(np.hstack([positions, stats]))
    return np.vstack(rows)


@pytest.fixture
def plan():
    with pm.Model() as model:
        harness.mixed()
        harness.correlated(0.99)
        pm.Normal("z", 0, 1)
        return Plan(
            model.joint(), [pm.NUTS(["x", "rate"]), IntegerWalk("count"), pm.Metropolis("z")]
        )


def new_chain(plan, seed=0, stop=None):
    return Chain(plan, plan.joint.start_state(), np.random.SeedSequence(seed), 200, stop)


def test_draws_do_not_depend_on_the_blocks(plan):
    whole = draws_of(new_chain(plan), plan, [300])
    assert_array_equal(draws_of(new_chain(plan), plan, [1, 7, 0, 192, 100]), whole)


@pytest.mark.parametrize("cut", [0, 60, 250])
def test_a_snapshot_continues_the_unbroken_run(plan, cut):
    first, second = new_chain(plan), new_chain(plan, seed=9)
    first.advance(cut)
    second.restore(pickle.loads(pickle.dumps(first.snapshot())))
    assert_array_equal(draws_of(second, plan, [50]), draws_of(first, plan, [50]))


def test_the_stop_flag_ends_a_block(plan):
    chain = new_chain(plan, stop=np.ones(1, np.int64))
    assert not chain.advance(10**12)
    assert chain.draw == 0
