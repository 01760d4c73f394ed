import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

import ppl as pm

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.fixture(autouse=True)
def no_unexpected_warning(caplog):
    yield
    assert not [r.message for r in caplog.get_records("call") if "mode" in r.message]


def coin():
    with pm.Model() as model:
        pm.Binomial("y", n=50, p=pm.Beta("theta", 12, 12), observed=10)
        pm.Deterministic("odds", model.theta / (1 - model.theta))
    return model


@pytest.mark.parametrize(
    "method", ["L-BFGS-B", "BFGS", "Powell", "Nelder-Mead", "Newton-CG", "trust-exact", "SLSQP"]
)
def test_mode_is_on_the_natural_scale(method):
    best = pm.find_MAP(model=coin(), method=method)
    assert list(best) == ["theta_logodds__", "theta", "odds"]
    assert_allclose([best["theta"], best["odds"]], [21 / 72, 21 / 51], atol=1e-4)


def test_options():
    best, raw = pm.find_MAP(model=coin(), include_transformed=False, return_raw=True)
    assert list(best) == ["theta", "odds"]
    assert_allclose(raw.x, np.log(21 / 51), atol=1e-6)


def test_badly_scaled_regression_reaches_least_squares():
    rng = np.random.default_rng(0)
    year = np.arange(3950.0, 4012.0)
    y = 9 + 0.02 * (year - 3980) + rng.normal(size=year.size)
    with pm.Model():
        pm.Normal("y", pm.Flat("a") + pm.Flat("b") * year, pm.HalfFlat("s"), observed=y)
        best = pm.find_MAP()
    line = np.polyfit(year, y, 1)
    expected = [*line, np.std(y - np.polyval(line, year))]
    assert_allclose([best["b"], best["a"], best["s"]], expected, rtol=1e-4)


def test_vars_leaves_the_others_at_their_start():
    with pm.Model():
        a, b = pm.Normal("a"), pm.Normal("b")
        pm.Normal("y", a + b, observed=6)
        best = pm.find_MAP({"b": 2}, vars=[a])
    assert_allclose([best["a"], best["b"]], [2, 2], atol=1e-6)


def test_modes_at_a_kink_a_boundary_and_beside_a_wall():
    with pm.Model():
        pm.Laplace("kink", 3, 1, initval=0)
        pm.Exponential("edge", 1)
        pm.Gamma("wall", 2, 100, transform=None, initval=0.5)
        best = pm.find_MAP()
    assert_allclose([best["kink"], best["edge"], best["wall"]], [3, 0, 0.01], atol=2e-3)


def test_discrete_variables_move_unless_left_out():
    with pm.Model():
        p = pm.Beta("p", 4, 4)
        pm.Binomial("hidden", 20, p)
        pm.Binomial("seen", 20, p, observed=15)
        held, moved = pm.find_MAP(vars=[p]), pm.find_MAP()
    assert_allclose([held["p"], held["hidden"]], [28 / 46, 10], atol=1e-6)
    k = np.arange(21)
    best = (18 + k) / 46
    profile = stats.beta.logpdf(best, 19, 9) + stats.binom.logpmf(k, 20, best)
    assert_allclose([moved["p"], moved["hidden"]], [best[profile.argmax()], profile.argmax()], 1e-6)


def test_only_discrete_variables():
    with pm.Model():
        pm.Poisson("far", 5000.5, initval=1)
        pm.Categorical("c", [3, 1, 0, 5], initval=0)
        assert pm.find_MAP() == {"far": 5000, "c": 3}


def test_black_box_needs_no_gradient():
    with pm.Model():
        double = pm.as_op(lambda x: 2 * x)
        pm.Normal("y", double(pm.Flat("x")), observed=3)
        assert_allclose(pm.find_MAP()["x"], 1.5, atol=1e-5)


def test_failures_are_reported(caplog):
    pm.find_MAP(model=coin(), maxeval=2)
    assert "maxeval" in caplog.text
    caplog.clear()
    with pytest.raises(pm.SamplingError, match="'theta'"):
        pm.find_MAP({"theta": 2}, model=coin())
    with pytest.raises(ValueError, match="'y' is not a free variable"):
        pm.find_MAP(vars=["y"], model=coin())


def test_hessian_on_each_scale():
    with pm.Model():
        p = pm.Beta("p", 1, 1)
        pm.Binomial("y", 9, p, observed=6)
        best = pm.find_MAP()
        assert_allclose(pm.find_hessian(best, vars=[p]), [[40.5]], rtol=1e-5)
        assert_allclose(pm.find_hessian(best), [[11 * 2 / 9]], rtol=1e-5)
        assert_allclose(pm.find_hessian({"p": 2 / 3}, ["p_logodds__"]), [[11 * 2 / 9]])


def test_hessian_of_a_regression_follows_the_order_of_vars():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(9, 2)), rng.normal(size=9)
    with pm.Model():
        b, s = pm.Flat("b", shape=2), pm.HalfFlat("s")
        pm.Normal("y", x @ b, s, observed=y)
        hessian = pm.find_hessian({"b": [0, 0], "s": 2}, [s, b])
    assert_allclose(hessian[0], [3 * y @ y / 16 - 9 / 4, *(x.T @ y / 4)])
    assert_allclose(hessian[1:, 1:], x.T @ x / 4)


@pytest.mark.parametrize("method", ["L-BFGS-B", "BFGS", "Powell"])
@pytest.mark.parametrize("mean", [lambda v: v[0] * v[1], lambda v: v @ v / 2])
def test_a_start_on_a_saddle_or_a_minimum_is_left(mean, method):
    with pm.Model():
        pm.Normal("y", mean(pm.Normal("v", 0, 2, shape=2)), 1, observed=9.0)
        assert_allclose(np.sum(pm.find_MAP(method=method)["v"] ** 2), 2 * (9 - 1 / 4), rtol=1e-4)


def test_a_point_of_inflection_and_a_start_without_a_gradient_are_left():
    with pm.Model():
        pm.Normal("y", pm.Flat("x") ** 3, 1, observed=-8.0)
        v = pm.Flat("v", shape=2)
        pm.Normal("distance", pm.math.sqrt(v @ v), 1, observed=5.0)
        best = pm.find_MAP()
    assert_allclose([best["x"], np.linalg.norm(best["v"])], [-2, 5], rtol=1e-4)


@pytest.mark.parametrize("unit", [1, 1e-9, 1e9])
@pytest.mark.parametrize("labelled", [False, True])
def test_mixture_components_separate(labelled, unit):
    y = unit * np.add.outer([40.0, 50.0], np.linspace(-1, 1, 1000)).ravel()
    with pm.Model():
        centres = pm.Normal("centres", 45 * unit, 100 * unit, shape=2)
        if labelled:
            pm.Normal("y", centres[pm.Bernoulli("label", 0.5, shape=y.size)], unit, observed=y)
        else:
            pm.NormalMixture("y", [0.5, 0.5], centres, unit, observed=y)
        assert_allclose(np.sort(pm.find_MAP()["centres"]) / unit, [40, 50], atol=1e-3)


@pytest.mark.parametrize("change", [7, 61, 1900])
def test_a_switch_point_is_found(change):
    day = np.arange(2000)
    counts = np.where(day < change, 30, 4) + day % 3
    with pm.Model():
        rates = pm.HalfFlat("rates", shape=2)
        late = day >= pm.DiscreteUniform("switch", 1, 1999)
        pm.Poisson("counts", pm.math.switch(late, rates[1], rates[0]), observed=counts)
        best = pm.find_MAP()
    assert best["switch"] == change
    assert_allclose(best["rates"], [counts[:change].mean(), counts[change:].mean()], rtol=1e-5)


def test_vectors_of_counts():
    rates = np.linspace(0.3, 9000.3, 501)
    with pm.Model():
        pm.Poisson("counts", rates, initval=np.ones(501, int))
        pm.Multinomial("split", 100, [0.2, 0.5, 0.3], initval=[100, 0, 0])
        best = pm.find_MAP()
    assert_allclose(best["counts"], np.floor(rates))
    assert list(best["split"]) == [20, 50, 30]


def test_a_held_variable_keeps_its_value_when_its_bound_moves():
    with pm.Model():
        top = pm.Gamma("top", 12, 2)
        pm.Uniform("part", 0, top)
        best = pm.find_MAP({"top": 2.0, "part": 1.5}, vars=[top])
    assert_allclose([best["top"], best["part"]], [5, 1.5], rtol=1e-5)
    assert_allclose(best["part_interval__"], np.log(1.5 / 3.5), rtol=1e-4)


@pytest.mark.parametrize(("unit", "noise"), [(1e12, 1), (1e-9, 1), (1, 1e-9), (1e7, 1e9)])
def test_regression_in_any_units(unit, noise):
    x = np.linspace(1, 2, 30)
    y = 2 + max(noise, 1) * x + noise * np.sin(40 * x)
    with pm.Model():
        pm.Normal("y", pm.Flat("a") + pm.Flat("b") * (unit * x), pm.HalfFlat("s"), observed=y)
        best, raw = pm.find_MAP(return_raw=True)
    line = np.polyfit(x, y, 1)
    sd = np.std(y - np.polyval(line, x))
    assert_allclose([best["a"], unit * best["b"]], line[::-1], atol=1e-2 * sd, rtol=0)
    assert_allclose(best["s"], sd, rtol=1e-3)
    assert_allclose(raw.x[1], best["b"], rtol=1e-4)


def test_a_mode_against_a_wall():
    y = np.linspace(0, 700, 200)
    with pm.Model():
        pm.Uniform("y", 0, pm.Flat("top", initval=5000.0), observed=y)
        pm.Normal("other", 4, 1, initval=0)
        best = pm.find_MAP()
    assert_allclose([best["top"], best["other"]], [700, 4], rtol=1e-3)


@pytest.mark.parametrize("has_data", [False, True])
def test_a_hierarchy_has_no_mode_but_gets_a_usable_start(has_data, caplog):
    with pm.Model():
        effects = pm.Normal("effects", pm.Normal("mu", 3, 5), pm.HalfNormal("tau", 5), shape=8)
        if has_data:
            pm.Normal("y", effects, 10, observed=np.arange(8.0))
        start = pm.find_MAP()
    assert "no mode" in caplog.text
    assert start["tau"] > 0.01
    caplog.clear()


def test_an_unfinished_search_is_an_error(monkeypatch):
    monkeypatch.setattr(sys.modules["ppl.inference.find_map"], "DEFAULT_MAXEVAL", 2)
    with pytest.raises(pm.SamplingError, match="did not reach a mode"):
        pm.find_MAP(model=coin())


def test_lasso_and_least_absolute_deviations():
    rng = np.random.default_rng(3)
    x = rng.normal(size=(60, 25)) + rng.normal(size=(60, 1))
    y = x[:, :3] @ [3, -2, 1] + rng.normal(size=60)
    with pm.Model():
        pm.Normal("y", x @ pm.Laplace("b", 0, 0.1, shape=25), 1, observed=y)
        lasso = pm.find_MAP()["b"]
    exact = np.zeros(25)
    for j in list(range(25)) * 500:  # soft thresholding
        pull = x[:, j] @ (y - x @ exact + x[:, j] * exact[j])
        exact[j] = np.sign(pull) * max(abs(pull) - 10, 0) / (x[:, j] @ x[:, j])
    assert_allclose(lasso, exact, atol=2e-3)
    with pm.Model():
        pm.Laplace("y", x[:, :6] @ pm.Flat("b", shape=6), 1, observed=y)
        median = pm.find_MAP()["b"]
    dual = optimize.linprog(-y, A_eq=x[:, :6].T, b_eq=np.zeros(6), bounds=(-1, 1))
    assert_allclose(np.abs(y - x[:, :6] @ median).sum(), -dual.fun, atol=1e-3)


def test_a_hierarchy_with_a_mode_outside_its_funnel_reaches_it():
    y = np.linspace(-0.9, 0.9, 30)
    with pm.Model():
        effects = pm.Normal("effects", 0, pm.HalfFlat("tau", initval=0.2), shape=30)
        pm.Normal("y", effects, 0.2, observed=y)
        best = pm.find_MAP()
    # tau is the root mean square of the effects, which are y * tau**2 / (tau**2 + 0.04).
    assert_allclose(best["tau"], np.roots([1, -y.std(), 0.04]).max(), rtol=1e-4)


@pytest.mark.parametrize("logodds", [-60.0, 25.0])
def test_a_start_on_the_plateau_beside_a_bound_is_left(logodds):
    with pm.Model():
        pm.Normal("y", pm.Uniform("share"), 0.1, observed=0.7)
        assert_allclose(pm.find_MAP({"share_interval__": logodds})["share"], 0.7, rtol=1e-5)


def test_a_density_with_poles_at_its_bounds_has_no_mode(caplog):
    with pm.Model():
        pm.Beta("p", 0.5, 0.5)
        assert pm.find_MAP()["p"] == 0.5
    assert "no mode" in caplog.text
    caplog.clear()


@pytest.mark.parametrize("has_labels", [False, True])
def test_equal_components_of_a_mixture_are_pulled_apart(has_labels):
    y = np.array([9.0, 10.0, 11.0, 19.0, 20.0, 21.0])
    with pm.Model():
        means = pm.Normal("means", 0, 100, shape=2)
        if has_labels:
            pm.Normal("y", means[pm.Categorical("z", [0.5, 0.5], shape=6)], observed=y)
        else:
            pm.NormalMixture("y", pm.Dirichlet("w", [1, 1]), means, 1, observed=y)
        assert_allclose(np.sort(pm.find_MAP()["means"]), [10, 20], atol=0.01)


def test_a_count_whose_default_start_is_impossible_is_found():
    counts = np.arange(60)
    exact = stats.poisson.logpmf(counts, 5) + stats.binom.logpmf(15, counts, 0.5)
    with pm.Model():
        pm.Binomial("y", pm.Poisson("n", 5), 0.5, observed=15)
        assert pm.find_MAP()["n"] == exact.argmax()
