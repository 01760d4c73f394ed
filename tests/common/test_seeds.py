import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ppl as pm
from ppl.common.seeds import generator


def unit_model():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu"), 1, observed=0.0)
    return model


DRAWS = {
    "prior": lambda m, seed: pm.sample_prior_predictive(3, m, random_seed=seed)["y"],
    "posterior": lambda m, seed: pm.sample_posterior_predictive(
        [{"mu": 0.0}], 3, m, random_seed=seed
    )["y"],
    "variable": lambda m, seed: m.y.random(size=3, random_seed=seed),
    "distribution": lambda m, seed: pm.Normal.dist().random(size=3, random_seed=seed),
    "draw": lambda m, seed: pm.draw(m.mu, 3, seed),
    "chain": lambda m, seed: pm.MarkovChain(np.full((2, 2), 0.5)).simulate(60, random_seed=seed),
}


@pytest.mark.parametrize("draw", DRAWS.values(), ids=DRAWS)
def test_every_kind_of_seed_works_everywhere(draw):
    model = unit_model()
    for make in (int, float, np.random.default_rng, np.random.RandomState, lambda n: [n, 1]):
        assert_array_equal(draw(model, make(5)), draw(model, make(5)))
        assert (draw(model, make(5)) != draw(model, make(6))).any()
    np.random.seed(4)
    first, second = draw(model, -1), draw(model, -1)
    np.random.seed(4)
    assert_array_equal(first, draw(model, None))
    assert (first != second).any()
    for bad in (-2, 0.5, "1"):
        with pytest.raises((ValueError, TypeError), match="random_seed"):
            draw(model, bad)


@pytest.mark.parametrize("seed", [0, 2**70, [3, 4], np.random.SeedSequence(2, spawn_key=(1,))])
def test_without_a_purpose_the_stream_is_numpys(seed):
    assert generator(seed).random() == np.random.default_rng(seed).random()


@pytest.mark.parametrize(
    "source",
    [
        lambda m: np.random.default_rng(8).normal(size=2000),
        lambda m: pm.sample_prior_predictive(2000, m, random_seed=8)["mu"],
        lambda m: pm.draw(m.mu, 2000, 8),
        lambda m: pm.draw(pm.Normal.dist(), 2000, 8),
    ],
)
def test_one_seed_does_not_tie_a_predictions_noise_to_the_draws(source):
    model = unit_model()
    points = [{"mu": value} for value in source(model)]
    y = pm.sample_posterior_predictive(points, model=model, random_seed=8)["y"]
    assert_allclose(y.var(), 2, rtol=0.1)


def test_simulated_noise_is_not_the_users_own_predictor():
    x = np.random.default_rng(8).normal(size=2000)
    with pm.Model():
        y = pm.Normal("y", x, 1, observed=np.zeros(2000))
        for values in pm.draw(y, random_seed=8), pm.sample_prior_predictive(1, random_seed=8)["y"]:
            assert_allclose(values.var(), 2, rtol=0.1)
