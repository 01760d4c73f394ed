import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import ppl as pm

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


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


def test_discrete_variables_move_only_when_asked(caplog):
    with pm.Model() as model:
        p = pm.Beta("p", 4, 4)
        pm.Binomial("hidden", 20, p)
        pm.Binomial("seen", 20, p, observed=15)
        held, moved = pm.find_MAP(), pm.find_MAP(vars=model.vars)
    assert "hidden" in caplog.text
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


def test_failures_are_reported():
    with pytest.warns(RuntimeWarning, match="maxeval"):
        pm.find_MAP(model=coin(), maxeval=2)
    with pm.Model(), pytest.warns(RuntimeWarning, match="did not reach a mode"):
        pm.Normal("effect", 0, pm.HalfNormal("scale"), shape=4)
        pm.find_MAP()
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
