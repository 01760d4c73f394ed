import pickle
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import ppl as pm


@pytest.fixture
def mixed():
    with pm.Model() as model:
        top = pm.HalfNormal("top", 2)
        k = pm.Poisson("k", 2.5, shape=2)
        x = pm.Uniform("x", 0, top)
        pm.Deterministic("total", x + k)
        pm.Normal("y", k, 1, observed=[1, 2])
    return model


def test_layout(mixed):
    layout = mixed.layout
    assert [slot.name for slot in layout] == ["top_log__", "k", "x_interval__"]
    assert layout["x"] is layout[mixed.x] is layout["x_interval__"]
    assert layout.indices(["x", "k"]).tolist() == [1, 2, 3] and layout.label(2) == "k[1]"


@pytest.mark.parametrize("backend", ["native", "autograd"])
def test_conditional_density_has_only_the_terms_that_mention_its_variables(mixed, backend):
    state = np.array([0.2, 1.0, 3.0, -0.4])
    counts = mixed.density("k", gradient=False, backend=backend)
    expected = stats.poisson.logpmf([1, 3], 2.5) + stats.norm.logpdf([1, 2], [1, 3])
    assert counts.indices.tolist() == [1, 2]
    assert_allclose(counts.logp(state), expected.sum())
    rest = mixed.density(backend=backend)
    assert rest.indices.tolist() == [0, 3]
    slope = [1 - np.exp(0.4) / 4, 1 - 2 * special.expit(-0.4)]
    assert_allclose(rest.value_and_gradient(state)[1], slope)
    with pytest.raises(ValueError, match="'k' is discrete"):
        mixed.density("k")


def test_density_from_a_function():
    density = pm.Density.from_function(lambda x: -0.5 * (x * x).sum(), 2)
    value, slope = density.value_and_gradient(np.array([1.0, 2.0]))
    assert value == -2.5 and slope.tolist() == [-1, -2]


def test_defaults_follow_a_partial_start_and_jitter_spares_it(mixed):
    joint = mixed.joint()
    point = joint.point(joint.start_state({"top": 8}))
    assert_allclose([point["top"], point["x"], *point["k"]], [8, 4, 2, 2])
    rngs = [np.random.default_rng(seed) for seed in range(5)]
    points = joint.expand(joint.start_states([{"x": 0.5}] * 5, rngs))
    assert_allclose(points["x"], 0.5)
    assert np.unique(points["top"]).size == 5 and (points["k"] == 2).all()
    with pytest.raises(ValueError, match="'tpo' is not a free variable"):
        joint.start_state({"tpo": 1})


@pytest.mark.parametrize(
    ("declare", "start", "message"),
    [
        (lambda: pm.HalfNormal("h"), {"h": -3}, r"'h'.*-3\.0 is outside the support"),
        (lambda: pm.HalfNormal("h", initval=-3), None, r"'h'.*-3 is outside the support"),
        (lambda: pm.Beta("h", 1, 1, initval=1), None, "'h'.*not strictly inside"),
        (lambda: pm.Poisson("h", 1), {"h": -1}, "'h'.*-1 is outside the support"),
        (lambda: pm.Normal("h", 0, pm.Normal("s", -90)), None, r"'h'.*sigma must be.*-90\.0"),
        (lambda: pm.Uniform("h", 0, pm.HalfNormal("t"), observed=[0, 5e9]), None, "'h'.*50.*ex 1"),
        (lambda: pm.Potential("h", pm.math.log(pm.Normal("x", -90))), None, "'h'.*nan"),
    ],
)
def test_impossible_start_names_the_variable_and_the_cause(declare, start, message):
    with pm.Model() as model:
        declare()
    with pytest.raises(pm.SamplingError, match=message):
        model.joint().start_states([start], [np.random.default_rng(0)])


def test_expansion_names_every_value(mixed):
    states = np.random.default_rng(0).integers(4, size=(2, 5, 4)).astype(float)
    values = mixed.joint().expand(states)
    assert list(values) == ["top_log__", "k", "x_interval__", "top", "x", "total"]
    x = np.exp(states[..., 0]) * special.expit(states[..., 3])
    assert_allclose(values["total"], x[..., None] + states[..., 1:3])
    assert values["k"].dtype == np.int64


def test_expansion_needs_little_memory_beside_its_result():
    grid = np.linspace(0, 1, 5000)
    with pm.Model() as model:
        pm.Deterministic("curve", pm.math.exp(pm.Normal("slope") * grid) + 1)
    joint = model.joint()
    tracemalloc.start()
    curve = joint.expand(np.ones((2, 500, 1)))["curve"]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.2 * curve.nbytes
    assert_allclose(curve[1, -1], np.exp(grid) + 1)


def test_pointwise_log_likelihood_keeps_the_data_of_its_time():
    rows = np.array([[1.0, 2.0], [np.nan, np.nan], [0.0, -1.0]])
    with pm.Model() as model:
        s = pm.HalfNormal("s")
        pm.Gamma("g", 2, s * pm.Data("x", [1, 2, 3]), observed=[1, None, 2])
        pm.MvNormal("m", np.zeros(2), s * np.eye(2), observed=rows)
        pm.MvNormal("partial", np.zeros(2), np.eye(2), observed=[[1, None]])
    snapshot = model.snapshot()
    pm.set_data({"x": [7]}, model)
    draws = {"s": np.array([[0.5, 2.0]]), "g_missing": np.ones((1, 2, 1))}
    draws["m_missing"] = np.zeros((1, 2, 2))
    for kept in (snapshot, pickle.loads(pickle.dumps(snapshot))):
        found = kept.log_likelihood(draws, ["g", "m"])
        assert_allclose(found["g"][0, 1], stats.gamma.logpdf([1, 2], 2, scale=[1 / 2, 1 / 6]))
        assert_allclose(found["m"][0, 1], stats.multivariate_normal.logpdf(rows[::2], [0, 0], 2))
        assert kept.constant_data["x"].tolist() == [1, 2, 3]
        assert_allclose(kept.log_likelihood(draws)["partial"], stats.norm.logpdf(1))
