"""Group terms, offsets and splines give the densities and posteriors of the models they name."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import interpolate, stats

import ppl as pm
from ppl.glm.design import read_design
from tests.steps import harness

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "g": np.repeat(list("dbca"), 6),
        "h": np.tile([30, 10, 20], 8),
        "kind": np.tile(list("uuvvww"), 4),
        "x": RNG.normal(size=24),
        "y": RNG.poisson(3, 24),
    }
)
G, H, X, Y = np.repeat([3, 1, 2, 0], 6), np.tile([2, 0, 1], 8), TABLE.x.to_numpy(), TABLE.y


def build(formula, table=TABLE, **options):
    with pm.Model() as model:
        pm.GLM.from_formula(formula, table, **options)
    return model


def some_point(model):
    state = np.random.default_rng(1).normal(0, 0.5, model.ndim)
    return {k: v for k, v in model.array_to_dict(state).items() if not k.endswith("__")}


def assert_predictor(model, point, mean):
    assert_allclose(model["y"].logp_elemwise(point), stats.norm.logpdf(Y, mean, point["sd"]))


def test_correlated_effects_are_multivariate_normal():
    model = build("y ~ x + (x + kind | g)")
    point, labels = some_point(model), ["1", "x", "kind[T.v]", "kind[T.w]"]
    effects = np.column_stack([point[f"{x}|g"] for x in labels])
    sds, corr = np.array([point[f"{x}|g_sd"] for x in labels]), np.eye(4)
    for pair, value in zip(model.coords["g_corr_pair"], point["g_corr"], strict=True):
        i, j = map(labels.index, pair.split(", "))
        corr[i, j] = corr[j, i] = value
    exact = stats.multivariate_normal(cov=corr * np.outer(sds, sds)).logpdf(effects).sum()
    assert sum(model[f"{x}|g"].logp(point) for x in labels) == pytest.approx(exact)
    z = np.c_[np.ones(24), X, TABLE.kind == "v", TABLE.kind == "w"]
    assert_predictor(model, point, point["Intercept"] + point["x"] * X + (z * effects[G]).sum(1))
    assert model.dims["x|g"] == ("g",) and model.coords["g"] == tuple("abcd")


@pytest.mark.parametrize(
    ("terms", "names"),
    [
        ("(1|g)", ["1|g"]),
        ("(0 + x | g)", ["x|g"]),
        ("(x - 1 | g)", ["x|g"]),
        ("((x||g))", ["1|g", "x|g"]),
        ("(1 | g) + (-1 + x | g)", ["1|g", "x|g"]),
        ("(0 + kind || g)", ["kind[u]|g", "kind[v]|g", "kind[w]|g"]),
        ("(1 | g/h)", ["1|g", "1|g:h"]),
        ("(1 | g + h)", ["1|g", "1|h"]),
        ("(1 | (g / h) / kind)", ["1|g", "1|g:h", "1|g:h:kind"]),
        ("(0 + I((x > 0) | (x < -1)) | `h`)", ["I((x > 0) | (x < -1))|h"]),
        ("(1 | I(h // 20))", ["1|I(h // 20)"]),
    ],
)
def test_independent_terms(terms, names):
    model = build(f"y ~ 0 + {terms}")
    point = some_point(model)
    assert set(point) == {"sd", *names, *(f"{name}_sd" for name in names)}
    for name in names:
        exact = stats.norm.logpdf(point[name], 0, point[f"{name}_sd"])
        assert_allclose(model[name].logp_elemwise(point), exact)


def test_nested_and_crossed_groups_and_offsets():
    table = TABLE.assign(offset=np.arange(1, 25))
    formula = "y ~ (1 | g/h) + offset(np.log(offset)) + (0 + x | h) + offset(-x)"
    model = build(formula, table, offset=2.0)
    point = some_point(model)
    assert model.coords["g:h"][:4] == ("a:10", "a:20", "a:30", "b:10")
    effects = point["1|g"][G] + point["1|g:h"][3 * G + H] + point["x|h"][H] * X
    assert_predictor(model, point, point["Intercept"] + effects + np.log(table.offset) - X + 2)


def test_a_dot_leaves_out_groups_and_offsets():
    design = read_design("y ~ . + (1 | g) + offset(h)", TABLE, {})
    assert design.labels == ["Intercept", "kind[T.v]", "kind[T.w]", "x"]


def with_a_gap(column):
    columns = TABLE.to_dict("list")
    return {k: [None if k == column else v[0], *v] for k, v in columns.items()}


@pytest.mark.parametrize(
    "table",
    [
        TABLE.astype({"g": pd.CategoricalDtype(list("abcdz")), "h": "UInt8"}),
        TABLE.astype({"g": "string[pyarrow]", "h": "category"}).set_axis([7] * 24),
        pl.DataFrame(TABLE.to_dict("list")).cast({"g": pl.Enum(list("zabcd")), "h": pl.Int16}),
        pl.DataFrame(with_a_gap("g")).cast({"g": pl.Categorical}),
        pl.DataFrame(with_a_gap("h")).lazy(),
        pd.DataFrame(with_a_gap("h")),
        with_a_gap("g"),
        with_a_gap("x"),
    ],
)
def test_any_table_gives_the_model_of_the_clean_one(table):
    model, clean = (build("y ~ x + (x | g/h) + (1 | h)", t) for t in (table, TABLE))
    assert repr(model.coords) == repr(clean.coords)
    assert model.logp(some_point(clean)) == pytest.approx(clean.logp(some_point(clean)))


def test_labels_of_groups():
    days = pd.date_range("2024-01-01", periods=3)
    table = TABLE.assign(day=days[H], draw=pd.Categorical(TABLE.g, list("dcba")))
    table = table.assign(a=np.where(H, "p:q", "p"), b=np.where(H, "r", "q:r"))
    with pm.Model(coords={"g": ["other"]}) as model:
        formula = "y ~ day + (1 | day) + (1 | draw) + (1 | g) + (1 | a:b)"
        pm.GLM.from_formula(formula, table, name="m")
        pm.GLM.from_formula("y ~ h + (1 | h) + (1 | g)", table)
    labels = {name: model.coords[dim] for name, (dim,) in model.dims.items()}
    assert labels["m_1|day"] == tuple(days) and labels["m_1|draw"] == tuple("dcba")
    assert labels["m_1|g"] == labels["1|g"] == tuple("abcd") and len(set(labels["m_1|a:b"])) == 2
    assert model.dims["1|h"] == ("h_group",) and "draw" not in model.coords


def test_priors_of_the_population():
    with pm.Model() as model:
        shared = pm.Exponential("shared", 1)
        priors = {"Group": pm.HalfNormal.dist(3), "g_corr": pm.LKJCorr.dist(4, 2), "1|h_sd": 0.7}
        pm.GLM.from_formula("y ~ (x | g) + (x || h)", TABLE, priors, {"x|h_sd": shared})
    point = some_point(model)
    exact = {
        "x|g_sd": stats.halfnorm.logpdf(point["x|g_sd"], 0, 3),
        "g_corr": stats.beta.logpdf(point["g_corr"], 4, 4, -1, 2),
        "1|h": stats.norm.logpdf(point["1|h"], 0, 0.7),
        "x|h": stats.norm.logpdf(point["x|h"], 0, point["shared"]),
    }
    for name, logp in exact.items():
        assert model[name].logp(point) == pytest.approx(logp.sum())


def test_default_priors_follow_the_units_and_allow_for_a_distant_intercept():
    def widths(table):
        model = build("y ~ x + (x | g)", table)
        return np.array([model[x].distribution.sigma.eval() for x in ("1|g_sd", "x|g_sd")])

    assert_allclose(widths(TABLE.assign(y=Y * 1e6, x=X / 100)), widths(TABLE) * [1e6, 1e8])
    exact = 2.5 * Y.std(ddof=0) / X.std() * np.array([2000, 1])
    assert_allclose(widths(TABLE.assign(x=X + 2000)), exact, rtol=1e-3)


def test_the_block_is_integrated_out_and_the_posterior_is_exact():
    rng = np.random.default_rng(2)
    g, x = np.arange(60) % 12, rng.normal(size=60)
    z = np.c_[np.eye(12)[g], np.eye(12)[g] * x[:, None]]
    y = 1 + z @ np.kron([1, 0.6], rng.normal(size=12)) + rng.normal(0, 0.8, 60)
    priors = {"1|g_sd": 1.0, "x|g_sd": 0.6, "Intercept": pm.Normal.dist(0, 3)}
    family = pm.glm.families.Normal(priors={"sd": 0.8})
    with build("y ~ (x | g)", {"g": g, "x": x, "y": y}, priors=priors, family=family):
        assert "Integrated out 'Intercept', '1|g', 'x|g'" in str(pm.explain())
        trace = pm.sample(random_seed=1, **harness.QUIET)

    grid, logps, slopes = np.linspace(-1, 1, 401)[1:-1], [], []
    for r in grid:
        among = np.kron([[1, 0.6 * r], [0.6 * r, 0.36]], np.eye(12))
        covariance = 9 + z @ among @ z.T + 0.64 * np.eye(60)
        logps.append(stats.multivariate_normal.logpdf(y, cov=covariance))
        slopes.append((among @ z.T @ np.linalg.solve(covariance, y))[12:])
    weights = np.exp(logps - np.max(logps))
    for name, values in ("g_corr", grid), ("x|g", slopes):
        exact = np.average(values, 0, weights)
        assert_allclose(trace[name].mean(0), exact, atol=0.1 * trace[name].std(0).max())


def test_many_correlated_effects_are_a_block_too():
    rng = np.random.default_rng(3)
    table = {"g": np.arange(300) % 15, "kind": rng.choice(list("abcd"), 300)}
    with build("y ~ kind + (kind | g)", table | {"y": rng.normal(size=300)}):
        assert "Integrated out" in str(pm.explain())


def test_a_natural_spline_leaves_the_level_to_the_intercept():
    formula = "y ~ {} + cr(x, knots=[-0.5, 0.4])"
    design, free = (read_design(formula.format(first), TABLE, {}) for first in (1, 0))
    exact = interpolate.CubicSpline([X.min(), -0.5, 0.4, X.max()], np.eye(4), bc_type="natural")(X)
    assert_allclose(free.x, exact, atol=1e-12)
    assert_allclose(design.x, np.c_[np.ones(24), exact[:, 1:]], atol=1e-12)


@pytest.mark.parametrize(
    ("formula", "priors", "message"),
    [
        ("y ~ (1 | g | h)", {}, "out of place"),
        ("y ~ (1 + (1 | g) | h)", {}, "out of place"),
        ("y ~ x:(1 | g)", {}, "added by itself"),
        ("y ~ x - (1 | g)", {}, "added by itself"),
        ("y ~ x * offset(h)", {}, "added by itself"),
        ("y ~ (offset(x) | g)", {}, "added by itself"),
        ("y ~ x - offset(h)", {}, "minus sign inside"),
        ("y ~ offset(g)", {}, "number for each row"),
        ("y ~ offset(1 / (0 * x))", {}, "must be finite"),
        ("y ~ (0 | g)", {}, "needs effects"),
        ("y ~ (x | )", {}, "groups after it"),
        ("y ~ (x | 1)", {}, "columns after its bar"),
        ("y ~ (1 | nope)", {}, "no column 'nope'"),
        ("y ~ (g | x)", {}, "does not name groups"),
        ("y ~ (1 | I(0 * h))", {}, "the one group 0"),
        ("y ~ (1 | g) + (x | g)", {}, r"'1\|g' twice"),
        ("y ~ (1 | g:h) + (1 | h:g)", {}, "twice"),
        ("y ~ (1 | g)", {"1|g": pm.Normal.dist()}, r"only: Intercept, 1\|g_sd"),
        ("y ~ (1 | g)", {"1|g_sd": pm.Normal.dist()}, "standard deviation"),
        ("y ~ (1 | g)", {"Group": -1}, "standard deviation"),
        ("y ~ (x | g)", {"g_corr": pm.LKJCorr.dist(1, 3)}, "n=2"),
        ("y ~ (x | g)", {"g_corr": 1.5}, "correlation matrix"),
    ],
)
def test_refusals(formula, priors, message):
    with pm.Model() as model, pytest.raises(ValueError, match=message):
        pm.GLM.from_formula(formula, TABLE, priors)
    assert not model.named_vars and not model.coords


@pytest.mark.parametrize("index", [[3, 0, 5, 1, 4, 2], [0, 0, 1, 1, 2, 2], list("fedcba")])
def test_a_tables_index_changes_no_density(index):
    table = pd.DataFrame({"x": np.arange(6.0), "g": list("aabbcc"), "y": [1, 3, 2, np.nan, 4, 7]})
    models = [pm.GLM.from_formula("y ~ x + (1 | g)", x) for x in (table, table.set_axis(index))]
    assert_allclose(*[model.logp(model.test_point) for model in models])


def test_a_walk_forward_refuses_a_table_that_is_newest_first():
    dates = pd.date_range("2024-01-01", periods=12)[::-1]
    table = pd.DataFrame({"x": np.arange(12.0), "y": np.sin(np.arange(12))}, dates)
    with pm.GLM.from_formula("y ~ x", table):
        trace = pm.sample(100, tune=100, chains=1, random_seed=1, progressbar=False)
        with pytest.raises(ValueError, match="do not increase"):
            pm.lfo(trace, 8, progressbar=False)
