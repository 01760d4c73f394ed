import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import special, stats

import ppl as pm
from ppl.model import Joint
from tests.steps import harness
from tests.steps.harness import QUIET, same

SHORT = {"draws": 4000, "chains": 2, "tune": 100, "min_ess": 200, "cores": 1}


def walk(width):
    return lambda point, rng: {k: v + width * rng.normal(size=v.shape) for k, v in point.items()}


def multiply(point, rng):
    return {name: value * np.exp(rng.normal()) for name, value in point.items()}


def log_q_of_multiply(to, given):
    return -np.log(list(to.values()))


def test_symmetric_proposal_on_bounded_variables_needs_no_jacobian():
    step = lambda: pm.MetropolisHastings(None, walk(np.array(0.4)))  # noqa: E731
    harness.assert_samples(harness.bounded, step, **SHORT | {"draws": 8000})


def test_the_harness_passes_with_the_hastings_term_and_fails_without_it():
    harness.assert_samples(
        harness.bounded, lambda: pm.MetropolisHastings(None, multiply, log_q_of_multiply), **SHORT
    )
    with pytest.raises(AssertionError, match="MCSE from"):
        harness.assert_samples(
            harness.bounded, lambda: pm.MetropolisHastings(None, multiply), **SHORT
        )


@pytest.mark.parametrize("step", [pm.Slice, pm.HamiltonianMC, pm.DEMetropolisZ])
def test_the_harness_fails_without_the_jacobian(step, monkeypatch):
    terms_of = Joint.terms_of
    monkeypatch.setattr(
        Joint, "terms_of", lambda self, vars=None, _=True: terms_of(self, vars, False)
    )

    def rate():
        pm.Gamma("rate", alpha=4, beta=1)
        return [("rate", same, stats.gamma(4))]

    with pytest.raises(AssertionError, match="MCSE from"):
        harness.assert_samples(rate, step)


def test_correlated_target():
    step = lambda: pm.MetropolisHastings(None, walk(0.9))  # noqa: E731
    harness.assert_samples(harness.correlated, step, **SHORT | {"draws": 8000})


def test_lopsided_discrete_proposal_beside_nuts():
    def propose(point, rng):
        return {"count": point["count"] + (2 if rng.random() < 0.7 else -2) // rng.integers(1, 3)}

    def log_q(to, given):
        return np.log(0.7 if to["count"] > given["count"] else 0.3)

    step = lambda: pm.MetropolisHastings(["count"], propose, log_q)  # noqa: E731
    harness.assert_samples(harness.mixed, step, **SHORT | {"draws": 10_000})


def test_proposal_on_a_simplex():
    def log_q(to, given):
        alpha = 1 + 10 * given["w"]
        return (alpha - 1) * np.log(to["w"]) - special.gammaln(alpha)

    def step():
        return pm.MetropolisHastings(
            None, lambda p, rng: {"w": rng.dirichlet(1 + 10 * p["w"])}, log_q
        )

    harness.assert_samples(harness.simplex, step, **SHORT)


def test_moving_a_bound_leaves_the_bounded_variable_where_it_is():
    def nested():
        pm.Uniform("x", 0, pm.Beta("top", 2, 1))
        return [("top", same, stats.beta(2, 1)), ("x", same, stats.beta(1, 2))]

    def step():
        return pm.MetropolisHastings(["top"], lambda point, rng: {"top": rng.random()})

    harness.assert_samples(nested, step, **SHORT)


def test_an_ordered_variable_stays_ordered():
    def pair():
        pm.Normal("x", shape=2, transform=pm.transforms.ordered)
        return [("x", lambda x: x[..., 1] - x[..., 0], stats.halfnorm(scale=np.sqrt(2)))]

    harness.assert_samples(pair, lambda: pm.MetropolisHastings(None, walk(1.0)), **SHORT)


def test_a_proposal_may_change_its_point_in_place_and_a_seed_fixes_the_draws():
    def in_place(point, rng):
        point["x"] += rng.normal(size=2)
        return point

    with pm.Model():
        pm.Normal("x", shape=2)
        first, second = (
            pm.sample(50, pm.MetropolisHastings(None, f), tune=0, cores=c, random_seed=1, **QUIET)
            for f, c in ((in_place, 2), (walk(1.0), 1))
        )
    assert_array_equal(first["x"], second["x"])


@pytest.mark.parametrize(
    ("new", "log_q", "message"),
    [
        (1.0, None, "must return a dict"),
        ({"s_log__": 0.0}, None, "natural scale"),
        ({"s": [1.0, 2.0]}, None, r"'s' shape \(2,\)"),
        ({"s": np.nan}, None, "numbers for 's'"),
        ({"k": 1.5}, None, "discrete 'k'"),
        ({"other": 123.0}, None, "changed 'other'"),
        ({"s": 1.0}, lambda to, given: -np.inf, "log_q is -inf"),
    ],
)
def test_a_faulty_proposal_is_explained(new, log_q, message):
    with pm.Model():
        pm.HalfNormal("s"), pm.Poisson("k", 2.0), pm.Normal("other")
        step = pm.MetropolisHastings(["s", "k"], lambda point, rng: new, log_q)
        with pytest.raises((ValueError, TypeError), match=message):
            pm.sample(5, step, chains=1, **QUIET)
