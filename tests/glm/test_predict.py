"""New rows are read as those of the fit were, and new groups come from the population."""

import copy
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import interpolate, special, stats

import ppl as pm
from tests.glm.test_groups import TABLE, X, some_point
from tests.steps import harness

DAYS = pd.Timestamp("2024-03-01") + pd.to_timedelta(np.arange(24), "D")
TABLE = TABLE.assign(day=DAYS, flag=X > 0, size=pd.Categorical(TABLE.h, [30, 20, 10], ordered=True))
TABLE["a b"] = X**2
POINT = {
    "Intercept": 1.0,
    "x": 2.0,
    "sd": 0.5,
    "1|g": np.array([0.1, 0.2, 0.3, 0.4]),
    "x|g": np.array([-1.0, -2.0, -3.0, -4.0]),
    "1|g_sd": 2.0,
    "x|g_sd": 3.0,
    "g_corr": np.array([-0.6]),
}


def build(formula, table=TABLE, **options):
    with pm.Model():
        return pm.GLM.from_formula(formula, table, eval_env=1, **options)


def predictor(glm, point, table, **options):
    return glm.predict([point], table, "predictor", **options)["predictor"][0]


@pytest.mark.parametrize("bar", ["|", "||"])
def test_a_new_group_is_drawn_once_for_each_draw(bar):
    glm = build(f"y ~ x + (x {bar} g)")
    before = dict(glm.root.named_vars), dict(glm.coords)
    new = {"g": ["new", "c", "new", "new", "other"], "x": [0, 2, 1, 5, 0]}
    draws = glm.predict([POINT] * 4000, new, ["mu", "y"], random_seed=1)
    mu = draws["mu"]
    assert_allclose(mu[:, 1], 1.3 - 2)
    level, slope = mu[:, 0] - 1, mu[:, 2] - mu[:, 0] - 2
    assert_allclose(mu[:, 3], 1 + level + 5 * (2 + slope), atol=1e-9)
    corr = -0.6 * (bar == "|")
    standard = np.array([level / 2, slope / 3, (mu[:, 4] - 1) / 2, (draws["y"] - mu)[:, 0] / 0.5])
    exact = np.eye(4)
    exact[0, 1] = exact[1, 0] = corr
    assert_allclose(standard @ standard.T / 4000, exact, atol=0.07)
    assert before == (glm.root.named_vars, glm.coords)


def test_nested_groups_and_effects_that_are_left_out():
    glm = build("y ~ (1 | g/h)", TABLE[(TABLE.g != "a") | (TABLE.h != 20)])
    point = some_point(glm.root) | {"1|g:h_sd": 2.0}
    new = {"g": ["a", "a", "b"], "h": [30.0, 20.0, 99.0]}
    means = point["Intercept"] + point["1|g"][[0, 0, 1]]
    rest = glm.predict([point] * 2000, new, "mu", random_seed=1)["mu"] - means
    assert_allclose(rest[:, 0], point["1|g:h"][1])
    assert_allclose(rest[:, 1:].T @ rest[:, 1:] / 2000, 4 * np.eye(2), atol=0.4)
    assert_allclose(predictor(glm, point, {"g": new["g"]}, group_effects=["g"]), means)
    assert_allclose(predictor(glm, point, new, group_effects=False), [point["Intercept"]] * 3)


@pytest.mark.parametrize(
    "terms",
    [
        "center(x) * kind + (scale(x) | g)",
        "poly(x, 2) + C(h, contr.sum) + (0 + kind | g)",
        "bs(x, df=5) + cr(day, df=4) + cc(h, df=3):kind",
        "I((x - x.mean()) / np.std(x)) + I(h / h.iloc[0]) + I(center(h) * center(h))",
        "day + I(day.dt.day % 7) + (1 | I(day.dt.day // 7))",
        "size + I(size > 20) + I(~flag) + C(x > x.median())",
        "center(x.fillna(x.mean())) + Q('h') + offset(twice(`a b`) / x.max())",
    ],
)
def test_any_row_of_the_fit_keeps_its_predictor(terms):
    def twice(x):
        return 2 * x

    glm = build(f"y ~ {terms}")
    point = some_point(glm.root)
    fitted = glm.root.fn(glm.predictor)(point)
    for rows in [7], [20, 3, 9]:
        part = TABLE.iloc[rows].drop(columns="y")
        retyped = part.astype({"h": float, "kind": "category", "flag": int})
        for new in part, retyped, pl.DataFrame(part.to_dict("list")):
            assert_allclose(predictor(glm, point, new), fitted[rows])


def test_a_spline_keeps_its_knots():
    glm, new = build("y ~ 0 + bs(x, df=6, include_intercept=True)"), np.array([-0.3, 0.1, 0.9])
    point = some_point(glm.root)
    knots = np.pad(np.quantile(X, [0, 1 / 3, 2 / 3, 1]), 3, "edge")
    exact = interpolate.BSpline(knots, glm.root.fn(glm.coeffs)(point), 3)(new)
    assert_allclose(predictor(glm, point, {"x": new}), exact)


def test_gaps_offsets_and_trials(caplog):
    family = pm.glm.families.Binomial(priors={"n": TABLE.h})
    glm = build("y ~ x + offset(h / 10)", family=family, offset=X, name="m")
    new = pd.DataFrame({"x": [0, None, -2], "h": [-10, 0, 5], "n": [1, 2, 50]}, list("pqr"))
    points = [{"m_Intercept": 1.0, "m_x": 2.0}] * 2000
    options = {"offset": new.n[::-1] / 25, "n": new.n[::-1], "random_seed": 1}
    draws = glm.predict(points, new, ["p", "m_y"], **options)
    assert_allclose(draws["p"][0], special.expit([0.04, np.nan, -0.5]))
    last = draws.predictions["m_y"].sel(row="r").to_numpy()
    harness.assert_moments_within_mcse(last, stats.binom(50, special.expit(-0.5)))
    assert "1 of 3 rows" in caplog.text
    with pytest.raises(ValueError, match="pass offset="):
        glm.predict(points, new, n=3)
    with pytest.raises(ValueError, match="pass n="):
        glm.predict(points, new, offset=0)
    with pytest.raises(TypeError, match="no argument 'trials'"):
        glm.predict(points, new, offset=0, trials=3)


def test_a_fit_predicts_after_saving_and_copying(tmp_path):
    def half(x):
        return x / 2

    glm = build("y ~ np.abs(x) + (1 | g/h)", family="negative_binomial")
    trace = pm.sample(100, tune=100, model=glm.root, random_seed=1, store=tmp_path, **harness.QUIET)
    exact = trace["Intercept"] + 2 * trace["np.abs(x)"] + trace["1|g"][:, 1] + trace["1|g:h"][:, 5]
    new = {"x": [-2], "g": ["b"], "h": [30]}
    for own, draws in (
        (copy.deepcopy(glm), pm.to_inference_data(trace)),
        (pickle.loads(pickle.dumps(glm)), pm.load_trace(tmp_path)),
    ):
        assert_allclose(own.predict(draws, new, "mu")["mu"][:, 0], np.exp(exact))
    assert glm.predict(trace, new)["y"].dtype.kind == "i"
    with pytest.raises(ValueError, match="another table"):
        build("y ~ np.abs(x) + (1 | g/h)", TABLE[1:]).predict(trace, new)
    without = pickle.loads(pickle.dumps(build("y ~ half(x)")))
    with pytest.raises(ValueError, match="'half' is not defined"):
        predictor(without, some_point(without.root), new)


def test_a_linear_component_predicts_its_predictor():
    with pm.Model():
        slope = pm.Normal("slope")
        linear = pm.LinearComponent.from_formula("x + (1 | g)", TABLE, vars={"x": 2 * slope})
        pm.Laplace("y", linear.y_est, 1, observed=TABLE.y)
        with pytest.raises(TypeError, match=r"pm\.Data"):
            pm.LinearComponent(X, name="matrix").predict([POINT], TABLE)
    draws = linear.predict([POINT | {"slope": 3.0}], {"x": [1], "g": ["d"]})
    assert_allclose(draws["predictor"], [[7.4]])


@pytest.mark.parametrize(
    ("terms", "changes", "message"),
    [
        ("kind", {"kind": "z"}, "`kind` has 'z', for which"),
        ("(C(h) | g)", {"h": 40}, r"`C\(h\)` has 40"),
        ("size", {"size": 40}, "`size` has 40"),
        ("(1 | h)", {"h": "10"}, "holds text, but in the fit it held numbers"),
        ("day", {"day": 3}, "held dates"),
        ("flag", {"flag": 2}, "held truth values"),
        ("bs(x, df=4)", {"x": 9.0}, r"bs\(x, df=4\).*beyond"),
        ("x", {"x": np.inf}, "must be finite"),
        ("x", {"x": None}, "no complete row"),
        ("stats.zscore(x)", {}, "depends on other rows"),
        ("I(x.rank())", {}, "depends on other rows"),
        ("I(x - x.groupby(g).transform('mean'))", {}, "depends on other rows"),
        ("I(TABLE.x)", {}, "outside the table"),
        ("I(x.where(flag).fillna(x.groupby(g).transform('mean')))", {}, "depends on other rows"),
        ("X", {}, "no column 'X', which came from outside"),
    ],
)
def test_refusals(terms, changes, message):
    glm = build(f"y ~ {terms}")
    with pytest.raises(ValueError, match=message):
        glm.predict([some_point(glm.root)], TABLE[:3].assign(**changes))


def test_fills_are_those_of_the_fit_and_lags_look_at_the_new_table():
    glm = build("y ~ 0 + x.fillna(x.mean()) + lag(h)")
    point = {"x.fillna(x.mean())": 1.0, "lag(h)": 2.0, "sd": 1.0}
    new = {"x": [None, None, None], "h": [5, 6, 7]}
    assert_allclose(predictor(glm, point, new), np.array([np.nan, 10, 12]) + X.mean())
