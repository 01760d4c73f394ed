"""Predictors, lags and dates, and what is refused."""

import datetime
import pickle

import numpy as np
import pandas as pd
import pytest

import ppl as pm
from tests.forecast.paths import NOISE, T, ahead, assert_gaussian, autoregression, fixed, walk, x, y

DAYS = pd.date_range("2024-01-01", periods=T + 4)
FUTURE = np.array([1.0, -2.0, 0.5, 4.0])


@pytest.fixture(autouse=True)
def model():
    with pm.Model() as model:
        yield model


def mean_of(mean, data=None, point=None, observed=y, **options):
    """The forecast of an expression, as the mean of observations."""
    pm.Normal("y", pm.Deterministic("mean", mean * pm.Normal("one")), 1, observed=observed)
    return ahead({"one": 1.0, **(point or {})}, data=data, samples=2, **options)["mean"][0]


# Predictors


@pytest.mark.parametrize(
    "data",
    [
        {"x": list(FUTURE)},
        {"x": np.r_[x, FUTURE]},
        {"x": pd.Series(FUTURE, DAYS[T:])[::-1]},
        {"x": pd.Series(np.r_[x, FUTURE, 0.0], pd.date_range("2024-01-01", periods=T + 5))},
        pd.DataFrame({"x": FUTURE, "y": 0.0, "note": "text"}, DAYS[T:]),
    ],
)
def test_future_predictors_as_users_hold_them(data):
    found = mean_of(pm.Data("x", x), data, observed=pd.Series(y, DAYS[:T]))
    np.testing.assert_array_equal(found, FUTURE)


def test_a_matrix_is_matched_by_its_columns():
    polars = pytest.importorskip("polars")
    X = pm.Data("X", pd.DataFrame(NOISE[:, 1:], columns=["a", "b"]))
    table = {"b": FUTURE, "a": np.ones(4)}
    np.testing.assert_allclose(mean_of(X @ [1, 10], {"X": pd.DataFrame(table)}), 1 + 10 * FUTURE)
    found = ahead({"one": 1.0}, data=polars.DataFrame(table), samples=1)["mean"][0]
    np.testing.assert_allclose(found, 1 + 10 * FUTURE)


def test_whole_numbers_may_go_on_as_fractions():
    np.testing.assert_array_equal(
        mean_of(2 * pm.Data("n", np.arange(T)), {"n": FUTURE}), 2 * FUTURE
    )


def test_plain_arrays_that_count_time_go_on():
    season = pm.Normal("season", shape=7)
    mean = season[np.arange(T) % 7] + pm.Normal("b") * np.arange(T) / 10 + np.ones(T)
    t = np.arange(T, T + 4)
    np.testing.assert_allclose(
        mean_of(mean, point={"season": x[:7], "b": 1}), x[t % 7] + t / 10 + 1
    )


def test_any_other_plain_array_is_given_whole(model):
    with pytest.raises(ValueError, match=r"'mean'.*shape \(40,\).*pm.Data"):
        mean_of(x)
    with pytest.raises(ValueError, match="'x', which is not among"):
        ahead({"one": 1.0}, data={"x": FUTURE})
    found = ahead({"one": 1.0}, data={"x": np.r_[x, FUTURE]}, samples=1)["mean"][0]
    np.testing.assert_array_equal(found, FUTURE)


@pytest.mark.parametrize("held", [np.asarray, lambda values: pm.Data("lags", values)])
def test_lagged_observations_are_fed_back(held):
    X = held(np.column_stack([np.ones(T - 2), y[1:-1], y[:-2]]))
    pm.Normal("y", X @ pm.Normal("b", shape=3), 0.5, observed=y[2:])
    exact = autoregression(y, [0.5, -0.3], 0.5, np.ones(4))
    assert_gaussian(ahead({"b": [1, 0.5, -0.3]})["y"], *exact)


def test_lags_of_whole_numbers_are_not_rounded():
    counts = np.round(10 * y).astype(int)
    b = pm.Normal("b")
    mean = pm.scan(lambda last, _: b * last, counts[:-1], 0.0)
    pm.Normal("y", mean, 0.1, observed=counts[1:])
    assert_gaussian(ahead({"b": 0.33})["y"], *autoregression(counts, [0.33], 0.1, np.zeros(4)))


def test_lags_of_transformed_data():
    prices = pm.Data("prices", np.exp(y))
    pm.Normal("y", pm.Normal("b") * np.log(prices[:-1]), 1, observed=np.log(prices[1:]))
    assert_gaussian(ahead({"b": 0.5})["y"], *autoregression(y, [0.5], 1, np.zeros(4)))


def test_another_observed_series_as_a_predictor():
    pm.GaussianRandomWalk("x", sigma=pm.HalfNormal("sigma"), observed=x)
    pm.Normal("y", 2 * pm.Data("same", x), 1, observed=y)
    assert_gaussian(ahead({"sigma": 1.0})["y"], np.full(4, 2 * x[-1]), walk([2] * 4) + np.eye(4))


def test_rows_in_long_form_pick_their_times():
    level = pm.GaussianRandomWalk("level", shape=20)
    pm.Normal("y", level[pm.Data("day", np.arange(T) // 2)], 1, observed=y)
    result = ahead({"level": x[:20]}, data={"day": [23, 20, 20]})
    assert result["level"].shape[1:] == (4,)
    assert_gaussian(result["y"], np.full(3, x[19]), np.array([[5, 1, 1], [1, 2, 1], [1, 1, 2]]))
    with pytest.raises(ValueError, match="day goes on to 24, but level has 20 rows"):
        ahead({"level": x[:20]}, data={"day": [24]})


def test_it_starts_from_the_fitted_data_and_changes_nothing(model, caplog):
    pm.AR("y", pm.Normal("rho", shape=1), sigma=1, observed=pm.Data("data", y))
    trace = fixed(rho=[0.9])
    before = pm.forecast(trace, 3, random_seed=1)["y"]
    pm.set_data({"data": x[:7]})
    np.testing.assert_array_equal(pm.forecast(trace, 3, random_seed=1)["y"], before)
    assert "set_data has changed 'data'" in caplog.text
    np.testing.assert_array_equal(model["data"].get_value(), x[:7])
    assert list(model.named_vars) == ["rho", "data", "y"]


def test_an_inference_data_or_points_serve_as_the_trace():
    pytest.importorskip("arviz")
    pm.AR("y", [0.5], sigma=pm.HalfNormal("sigma"), observed=pm.Data("data", y))
    trace = fixed(sigma=2.0)
    wanted = pm.forecast(trace, 3, random_seed=1)["y"]
    for draws in pm.to_inference_data(trace), [{"sigma_log__": np.log(2.0)}]:
        np.testing.assert_allclose(pm.forecast(draws, 3, random_seed=1)["y"], wanted)


# Dates

TRADING = pd.bdate_range("2024-01-01", "2024-03-01").delete([5, 20])
CALENDARS = {
    "days": (DAYS[:T], DAYS[T : T + 2]),
    "trading days": (TRADING, pd.to_datetime(["2024-03-04", "2024-03-05"])),
    "month ends": (
        pd.date_range("2023-01-31", "2023-12-31", freq="ME").delete(3),
        pd.to_datetime(["2024-01-31", "2024-02-29"]),
    ),
    "mid months": (
        pd.to_datetime(["2023-10-15", "2023-11-15", "2023-12-15"]),
        pd.to_datetime(["2024-01-15", "2024-02-15"]),
    ),
    "hours over a change of clocks": (
        pd.date_range("2024-03-30 22:00", periods=4, freq="h", tz="Europe/Oslo"),
        pd.date_range("2024-03-31 03:00", periods=2, freq="h", tz="Europe/Oslo"),
    ),
    "days over a change of clocks": (
        pd.date_range("2024-10-20", periods=7, tz="Europe/Oslo"),
        pd.date_range("2024-10-27", periods=2, tz="Europe/Oslo"),
    ),
    "quarters": (
        pd.period_range("2023Q1", periods=4, freq="Q"),
        pd.period_range("2024Q1", periods=2, freq="Q"),
    ),
    "years": ([1990, 1995, 2000, 2010, 2015], [2020, 2025]),
    "text": (["2023-10", "2023-11", "2023-12"], ["2024-01", "2024-02"]),
    "date objects": (DAYS[:T].date, pd.to_datetime([datetime.date(2024, 2, d) for d in (10, 11)])),
    "names": (["a", "b", "c"], [3, 4]),
}


@pytest.mark.parametrize(("past", "later"), CALENDARS.values(), ids=CALENDARS)
def test_labels_go_on(model, past, later):
    model.add_coord("when", past)
    pm.GaussianRandomWalk("level", dims="when")
    assert list(ahead({"level": np.zeros(len(past))}, 2, samples=1).coords["when"]) == list(later)


def test_dates_come_from_the_observations_the_predictors_or_the_user():
    pytest.importorskip("xarray")
    level = pm.GaussianRandomWalk("level", shape=len(TRADING))
    series = pd.Series(0.0, TRADING.rename("Date"))
    pm.Normal("y", level + pm.Data("x", np.zeros(len(TRADING))), 1, observed=series)
    point, open_days = {"level": series}, pd.to_datetime(["2024-03-04", "2024-03-06"])
    result = pickle.loads(pickle.dumps(ahead(point, 2, {"x": 0}, samples=3)))
    assert result.predictions["level"].dims == ("chain", "draw", "Date")
    assert list(result.predictions["y"]["Date"].dt.day) == [4, 5]
    assert result.observed_data.indexes["Date"].equals(TRADING)
    assert ahead(point, 2, {"x": pd.Series(1, open_days)}).coords["Date"].equals(open_days)
    assert ahead(point, 2, {"x": 0}, coords={"Date": open_days}).coords["Date"].equals(open_days)


def test_irregular_dates_are_numbered_and_reversed_ones_refused(caplog):
    pm.AR1("y", pm.Uniform("k"), 1, observed=pd.Series(y[:5], DAYS[[0, 1, 5, 8, 20]]))
    assert list(ahead({"k": 0.5}, 2).coords["time"]) == [5, 6] and "no calendar" in caplog.text
    pm.AR1("z", 0.5, 1, observed=pd.Series(y, DAYS[:T][::-1]))
    with pytest.raises(ValueError, match="dates of 'z' do not increase"):
        ahead({"k": 0.5})


def test_the_series_along_dates_goes_on_and_the_one_along_ages_stays(model):
    model.add_coords({"date": DAYS[:T], "age": [10, 20, 30]})
    by_age = pm.GaussianRandomWalk("by_age", dims="age")
    level = pm.GaussianRandomWalk("level", dims="date")
    pm.Normal("y", level[:, None] + by_age, 1, observed=NOISE, dims=("date", "age"))
    point = {"by_age": [0.0, 5.0, 9.0], "level": y}
    result = ahead(point, 1)
    assert list(result) == ["level", "y"]
    assert_gaussian(result["y"], y[-1] + np.array([0, 5, 9]), 1 + np.eye(3))
    assert list(ahead(point, 2, dim="age").coords["age"]) == [40, 50]


# Refusals


def latent():
    return pm.Normal("z", shape=T)


def under_potential(density):
    z = latent()
    pm.Potential("steps", density(z[1:] - z[:-1]))
    return z


REFUSED = {
    "'a', 'b'": lambda: latent() + pm.Data("a", x) + pm.Data("b", NOISE[:, 2]),
    "Potential 'steps'": lambda: under_potential(pm.Normal.dist().logp),
    "Potential 'steps' bears": lambda: under_potential(lambda d: pm.Normal.dist(d).logp(0)),
    "MvNormal 'z' is drawn as a whole": lambda: pm.MvNormal("z", np.zeros(T), np.eye(T)),
    "transform of 'z'": lambda: pm.Normal(
        "z", shape=T, transform=pm.transforms.ordered, initval=np.sort(x)
    ),
    "slice.*row by row": lambda: latent()[::-1].cumsum(),
    "argsort.*row by row": lambda: pm.math.sort(latent()),
    "concatenate.*row by row": lambda: pm.math.concatenate([latent()[:20]] * 2),
    "shape .40, 40.": lambda: np.tri(T) @ latent(),
    "two of its axes": lambda: ((z := latent())[:, None] * z).sum(axis=1),
    "'z'.*Flat": lambda: pm.Flat("z", shape=T),
    "own data at that time": lambda: pm.Normal("z", shape=T) * y,
    "EulerMaruyama 'z' depends on more": lambda: pm.EulerMaruyama(
        "z", 1, lambda v: (x[1:] - v, 1), shape=T
    ),
    "EulerMaruyama 'z' depends on more ": lambda: pm.EulerMaruyama(
        "z", 1, lambda v: (v.mean() - v, 1), shape=T
    ),
}


@pytest.mark.parametrize(("message", "mean"), REFUSED.items())
def test_what_cannot_go_on_is_named(message, mean):
    pm.Normal("y", mean(), 1, observed=y)
    with pytest.raises(ValueError, match=message):
        ahead({"z": np.sort(x)}, samples=2)


def test_potentials_on_the_past_alone_are_no_obstacle():
    z = pm.GaussianRandomWalk("z", shape=T)
    pm.Potential("start", -(z[0] ** 2))
    pm.Potential("likelihood", pm.Normal.dist(z, 1).logp(y))
    pm.Potential("centred", -(z.sum() ** 2))
    assert_gaussian(ahead({"z": x}, ignore_potentials="centred")["z"], x[[-1] * 4], walk([1] * 4))


@pytest.mark.parametrize(
    ("message", "arguments"),
    [
        ("steps must be", {"steps": 0}),
        ("'x' has 3 rows, but the forecast has 4", {"data": {"x": FUTURE[:3]}}),
        ("'x' has a gap", {"data": {"x": [1, None, 2, 3]}}),
        ("'x' must have shape", {"data": {"x": np.ones((4, 2))}}),
        ("no rows for '2024-02-10", {"data": {"x": pd.Series(FUTURE, DAYS[T:].shift(1))}}),
        ("'X', which is not among", {"data": {"X": FUTURE}}),
        ("draws 'y', so `data` cannot give 'past'", {"data": {"x": 0, "past": FUTURE}}),
        ("'k', which does not run along time", {"data": {"x": 0, "k": 2}}),
        ("'b' does not run along time", {"var_names": "b"}),
        ("No dimension 'day'", {"dim": "day"}),
        ("2 labels of 'time' for 4 steps", {"coords": {"time": [1, 2]}}),
        ("would take", {"steps": 10**12}),
    ],
)
def test_bad_arguments(message, arguments):
    mean = pm.Normal("b") * pm.Data("x", x) * pm.Data("k", 1.0)
    pm.Normal("y", mean, 1, observed=pm.Data("past", pd.Series(y, DAYS[:T])))
    with pytest.raises(ValueError, match=message):
        ahead({"b": 1.0}, **arguments)


def test_draws_that_are_missing_or_of_other_data():
    pm.AR1("y", pm.Uniform("k"), pm.HalfNormal("tau"), observed=y)
    with pytest.raises(ValueError, match="needs draws of 'tau'"):
        pm.forecast([{"k": 0.5}], 2)
    import ppl.compat.arviz as az

    other = az.from_dict({"k": [[0.5]], "tau": [[1.0]]}, observed_data={"y": x})
    with pytest.raises(ValueError, match="other values of 'y'"):
        pm.forecast(other, 2)
