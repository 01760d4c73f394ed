"""Any table gives the design of the clean one, and default priors suit any unit."""

import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import ppl as pm
from ppl.glm.design import read_design

AGE, KIND = np.array([12, 90, 33, 71, 25, 58]), np.array(["7", "8", "9", "9", "7", "8"])
TABLE = pd.DataFrame({"age": AGE, "kind": KIND, "old": AGE > 40, "score": np.arange(6.0)})
FORMULA = "score ~ age + I(age**2) + kind + old"
LABELS = ["Intercept", "age", "I(age ** 2)", "kind[T.8]", "kind[T.9]", "old[T.True]"]
MATRIX = np.c_[np.ones(6), AGE, AGE**2, KIND == "8", KIND == "9", AGE > 40]
QUIET = {"progressbar": False, "random_seed": 1}


@pytest.mark.parametrize(
    "table",
    [
        TABLE.astype({"age": "int8", "kind": "string", "old": "boolean"}),
        TABLE.astype({"age": "UInt8", "kind": object, "old": object}),
        TABLE.astype({"age": "float16", "kind": pd.CategoricalDtype(list("6789"))}),
        TABLE.assign(age=[Decimal(int(x)) if x > 30 else int(x) for x in AGE]),
        {name: list(column) for name, column in TABLE.items()},
        {name: column[:: -1 if name == "kind" else 1] for name, column in TABLE.items()},
        pl.DataFrame(TABLE.to_dict("list")).cast({"age": pl.Int8, "kind": pl.Enum(list("6789"))}),
        pl.DataFrame(TABLE.to_dict("list")).cast({"age": pl.Decimal(9, 2), "kind": pl.Categorical}),
    ],
)
def test_types_of_column(table):
    design = read_design(FORMULA, table, {})
    assert design.labels == LABELS
    assert_allclose(design.x, MATRIX)
    assert_allclose(design.y, TABLE.score)


@pytest.mark.parametrize(
    "term",
    [
        "I(kind.astype('string'))",
        "I(kind.astype('string[pyarrow]'))",
        "I(kind.astype(pd.ArrowDtype(pa.string())))",
        "I(kind.astype(str))",
        "np.asarray(kind, str)",
    ],
)
def test_text_that_a_term_makes_is_categories(term):
    design = read_design(f"score ~ {term}", TABLE, {"pd": pd, "pa": pa})
    assert_allclose(design.x, MATRIX[:, [0, 3, 4]])
    assert_allclose(design.at(TABLE[2:4], ()).x, MATRIX[2:4, [0, 3, 4]])


def test_times_of_polars_keep_their_zone():
    noon_in_london = [datetime.datetime(2024, 1, day, 12, tzinfo=datetime.UTC) for day in (1, 2)]
    times = pl.Series(noon_in_london).dt.convert_time_zone("Asia/Tokyo")
    design = read_design("y ~ 0 + I(t.dt.hour)", pl.DataFrame({"y": [1.0, 2.0], "t": times}), {})
    assert_allclose(design.x, [[21], [21]])


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame, dict])
@pytest.mark.parametrize("column", ["age", "kind", "old", "score"])
def test_a_gap_is_as_if_its_row_were_absent(column, kind):
    columns = TABLE.to_dict("list")
    columns[column][0] = None
    formula = "score ~ center(age) + I(age > 20) + C(kind) + old"
    design, clean = read_design(formula, kind(columns), {}), read_design(formula, TABLE[1:], {})
    assert design.labels == clean.labels
    assert_allclose(design.x, clean.x)


def test_lags_and_fills_see_the_rows_with_gaps():
    table = TABLE.assign(score=[0, 1, None, 3, 4, 5], dose=[1, 1, 1, None, 2, 2])
    outside = pd.Series(AGE * 2.0)[::-1]
    design = read_design("score ~ 0 + lag(age) + dose.fillna(0) + z", table, {"z": outside})
    assert_allclose(design.x, np.c_[AGE[[0, 2, 3, 4]], [1, 0, 2, 2], 2 * AGE[[1, 3, 4, 5]]])


def test_powers_of_large_whole_numbers_and_all_other_columns():
    table = pd.DataFrame({"scale": AGE * 10**9, "y": AGE})
    assert_allclose(read_design("y ~ I(scale**2)", table, {}).x[:, 1], (AGE * 1e9) ** 2)
    assert read_design("y ~ .", table, {}).labels == ["Intercept", "scale"]


@pytest.mark.parametrize("convert", [list, pd.to_datetime, pl.Series])
def test_dates_count_in_days(convert):
    dates = [datetime.date(2021, 1, 1) + datetime.timedelta(int(x)) for x in AGE]
    table = {"day": convert(dates), "y": AGE}
    design = read_design("y ~ 0 + day + center(day) + I(day.dt.month)", table, {})
    assert design.labels == ["day", "center(day)", "I(day.dt.month)"]
    assert_allclose(design.x, np.c_[AGE - 12, AGE - AGE.mean(), [x.month for x in dates]])


def test_a_declared_second_category_counts_as_one_though_it_never_occurs():
    table = pd.DataFrame({"ill": pd.Categorical(["no", "no"], ["no", "yes"])})
    assert read_design("ill ~ 1", table, {}).y.tolist() == [0, 0]


@pytest.mark.parametrize(
    ("formula", "family", "message"),
    [
        ("same ~ age", "binomial", r"one category same\[yes\]"),
        ("I(same == 'yes') ~ age", "binomial", "a success in every row"),
        ("I(0 * age) ~ 1", "poisson", "0 in every row"),
        ("np.c_[age, score] ~ 1", "binomial", "response"),
        ("score ~ mixed", "normal", "'mixed' holds both numbers and text"),
        ("score ~ np.sqrt(age - 20)", "normal", r"undefined.*sqrt"),
    ],
)
@pytest.mark.filterwarnings("ignore:invalid value")
def test_what_is_unclear_is_refused(formula, family, message):
    table = TABLE.assign(same="yes", mixed=[1, 2, "n/a", 4, 5, 6])
    with pm.Model(), pytest.raises(ValueError, match=message):
        pm.GLM.from_formula(formula, table, family=family)


def test_data_in_a_glm_may_change_length_and_keep_their_row_labels():
    table = TABLE.set_axis(list("uvwxyz"))
    with pm.Model() as model:
        pm.GLM(pm.Data("x", table[["age"]]), pm.Data("data", table.score), family="student")
        pm.set_data({"x": [[1.0], [2.0]], "data": [3.0, 5.0]})
    point = {"Intercept": 1, "x0": 2, "lam": 1}
    assert_allclose(model["y"].logp_elemwise(point), stats.cauchy.logpdf([0, 0]))
    with pm.Model() as model:
        pm.GLM(pm.Data("x", table[["age"]]), table.score[::-1], family="student")
    assert_allclose(model["y"].logp_elemwise(point), stats.cauchy.logpdf(table.score, 1 + 2 * AGE))


def test_predictors_with_the_names_of_the_familys_variables():
    with pm.Model() as model:
        pm.GLM.from_formula("score ~ y + sd", TABLE.assign(y=AGE, sd=AGE**0.5))
    point = {"Intercept": 1, "y": 0.1, "sd": -1, "response_sd": 2}
    exact = stats.norm.logpdf(TABLE.score, 1 + 0.1 * AGE - AGE**0.5, 2)
    assert_allclose(model["response_y"].logp_elemwise(point), exact)


@pytest.mark.parametrize("has_formula", [False, True])
def test_rows_are_matched_by_label(has_formula):
    table = TABLE.set_axis(list("uvwxyz"))
    offset, family = -table.age[::-1] / 50, pm.glm.families.Binomial(priors={"n": table.age[::-1]})
    with pm.Model() as model:
        if has_formula:
            pm.GLM.from_formula("score ~ age", table, family=family, offset=offset)
        else:
            pm.GLM(table[["age"]], table.score[::-1], family=family, offset=offset)
    exact = stats.binom.logpmf(table.score, AGE, 1 / (1 + np.exp(AGE / 100)))
    assert_allclose(model["y"].logp_elemwise({"Intercept": 0, "age": 0.01}), exact)
    with pm.Model(), pytest.raises(ValueError, match="'a'"):
        pm.GLM(table[["age"]], table.score.rename({"u": "a"}))


@pytest.mark.parametrize(
    "family", ["normal", "student", "binomial", "poisson", "negative_binomial"]
)
def test_default_priors_follow_the_units(family):
    rng = np.random.default_rng(0)
    x = rng.normal(size=80)
    y = rng.binomial(1, 1 / (1 + np.exp(-x))) if family == "binomial" else rng.poisson(np.exp(x))

    def mode(x_unit, y_unit):
        with pm.Model():
            pm.GLM(x * x_unit, y * y_unit, family=family)
            best = pm.find_MAP(progressbar=False)
        noise = best.get("sd", best.get("lam", y_unit**-2.0) ** -0.5)
        return np.array([best["Intercept"], best["x0"] * x_unit, noise]) / y_unit

    units = (1e2, 1e6) if family in ("normal", "student") else (1e-5, 1)
    assert_allclose(mode(*units), mode(1, 1), atol=2e-3)


@pytest.mark.parametrize("formula", ["y ~ year + I(year**2)", "y ~ 0 + C(year % 2)"])
def test_default_priors_leave_least_squares_alone(formula):
    year = np.arange(2000.0, 2020.0)
    table = {"year": year, "y": 1e7 + (year - 2010) ** 2 + np.sin(year)}
    design = read_design(formula, table, {})
    with pm.Model() as model:
        pm.GLM.from_formula(formula, table)
    estimates = np.linalg.lstsq(design.x, design.y, rcond=0)[0]
    for label, estimate in zip(design.labels, estimates, strict=True):
        assert label == "Intercept" or abs(estimate) < model[label].distribution.sigma.eval() / 50
