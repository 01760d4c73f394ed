"""Predictors made of earlier observations, as `lfo` and `forecast` meet them."""

import numpy as np
import pytest
from scipy import stats

import ppl as pm
from ppl.graph import Placeholder
from ppl.inference.forecasting.axes import Source
from ppl.inference.lags import Observations
from tests.forecast.paths import ahead, assert_gaussian, autoregression, fixed

rng = np.random.default_rng(0)
N = 60
Y = np.exp(0.3 * rng.normal(size=N).cumsum())
SERIES = {
    "walk": Y,
    "running total": rng.gamma(2, size=N).cumsum() / 40,
    "counts": 1.0 + rng.poisson(2, N),
    "with gaps": np.where(np.arange(N) % 17 == 6, np.nan, Y),
}
FUNCTIONS = {
    "log": np.log,
    "scaled log": lambda y: stats.zscore(np.log(y), nan_policy="omit"),
    "shifted log": lambda y: np.log(y + 0.5),
    "tanh": np.tanh,
    "inverse": lambda y: 1 / y,
    "centred square": lambda y: (y - np.nanmean(y)) ** 2,
    "wave": lambda y: np.sin(2 * y),
}
ROUGH = {
    "single precision": lambda y: np.log(y).astype(np.float32),
    "rounded": lambda y: np.round(np.log(y), 2),
    "rank": stats.rankdata,
    "threshold": lambda y: y > np.median(y),
    "hinge": lambda y: np.maximum(y - np.median(y), 0),
}


def lags(series, column, recent=range(1, 4)):
    observations = Observations([(Source(Placeholder("y", series.shape), 0), series)])
    return {x.source.lag for x in observations.lags_of(np.asarray(column, float), recent)}


@pytest.mark.parametrize("series", SERIES.values(), ids=SERIES)
@pytest.mark.parametrize("function", FUNCTIONS.values(), ids=FUNCTIONS)
def test_any_function_of_a_lag_is_found(series, function):
    assert lags(series, np.nan_to_num(function(series[:-2]))) == {2}
    assert not lags(series, np.nan_to_num(function(series[:-4]))) - {4}


@pytest.mark.parametrize("function", ROUGH.values(), ids=ROUGH)
def test_a_function_need_not_be_smooth(function):
    series = np.random.default_rng(1).lognormal(size=N)
    assert lags(series, np.r_[0, function(series[:-1])]) == {1}


def test_sums_of_lags_are_found():
    assert lags(Y, np.diff(Y)[:-1]) == {1, 2}
    assert lags(Y, 3 + np.convolve(Y, np.ones(5) / 5, "valid")[:-3]) == {3}
    assert not lags(Y, np.diff(Y)[:-4])


@pytest.mark.parametrize("rows", [12, 40, 300])
def test_predictors_that_are_known_in_advance_are_no_lags(rows):
    rng, t = np.random.default_rng(rows), np.arange(rows)
    for _ in range(2):
        x, noise = rng.normal(size=(2, rows))
        offer, december = rng.random(rows) < 0.2, t % 12 == 11
        columns = [t, np.log1p(t), x, np.roll(x, 1), x.cumsum(), offer, t > rows // 2, t == 5]
        columns += [np.roll(december, 1), np.sin(t * np.pi / 6), np.cos(t / 7), t % 7]
        for series in (
            t + 0.1 * noise,
            x + 0.3 * noise,
            x.cumsum() + noise,
            10 * december + noise,
            10 * offer + noise,
            10 * (t > rows // 2) + noise,
            np.sin(t * np.pi / 6) + 0.01 * noise,
            rng.poisson(np.exp(t / rows)).cumsum(),
        ):
            assert not [i for i, column in enumerate(columns) if lags(series, column)]


def observe(mean, observed=Y[1:]):
    return pm.Normal("y", mean, 1, observed=observed)


def through_imputed(b):
    seen = pm.Normal("y", 0, 1, observed=SERIES["with gaps"])
    pm.Normal("z", pm.math.concatenate([[0.0], b * seen[:-1]]), observed=rng.normal(size=N))


LEAKS = {
    "log": lambda b: observe(b * np.log(Y[:-1])),
    "data": lambda b: observe(b * pm.math.tanh(pm.Data("past", Y)[:-1])),
    "a row of a matrix": lambda b: observe((b * np.ones(2)) @ [np.arange(N - 1), 1 / Y[:-1]]),
    "sliced late": lambda b: observe((b * np.log(Y))[:-1]),
    "scanned": lambda b: observe(pm.scan(lambda y, last: b * last + y, Y, 0.0)[:-1]),
    "in a prior": lambda b: observe(pm.Normal("z", b * np.tanh(Y[:-1]))),
    "with gaps": lambda b: observe(b * np.tanh(Y[:-1]), SERIES["with gaps"][1:]),
    "imputed": through_imputed,
    "among the observed": lambda b: pm.DensityDist(
        "y", lambda y, x: -((y - b * x) ** 2), observed={"y": Y[1:], "x": np.tanh(Y[:-1])}
    ),
}


@pytest.mark.parametrize("build", LEAKS.values(), ids=LEAKS)
def test_lfo_refuses_what_is_not_known_at_the_horizon(build):
    with pm.Model(), pytest.raises(ValueError, match=r"not known 2 steps.*'y' 1 step earlier"):
        build(pm.Normal("b"))
        pm.lfo(fixed(b=0.0), -2, horizon=2)


@pytest.mark.parametrize(("lag", "options"), [(2, {}), (1, {"check_lags": False})])
def test_lfo_scores_with_what_is_known(lag, options):
    x, y = np.tanh(Y[:-lag]), Y[lag:]
    with pm.Model() as model:
        observe(pm.Normal("b") * x, y)
        trace = pm.Trace({"b": [[0.0, 0.1]]}, model=model)
        result = pm.lfo(trace, -1, 2, random_seed=1, progressbar=False, **options)
    variance = 1 / (1 + x[:-2] @ x[:-2])
    exact = stats.norm(variance * (x[:-2] @ y[:-2]) * x[-1], np.sqrt(1 + variance * x[-1] ** 2))
    assert result.loo == pytest.approx(exact.logpdf(y[-1]), abs=0.05)


@pytest.mark.parametrize("held", [np.asarray, lambda values: pm.Data("x", values)])
def test_a_forecast_feeds_back_a_lag_in_other_units(held):
    with pm.Model():
        observe(pm.Normal("b") * held((Y[:-1] - 3) / 2))
        paths = ahead({"b": 1.0})["y"]
    assert_gaussian(paths, *autoregression(Y, [0.5], 1, np.full(4, -1.5)))


def test_a_forecast_does_not_guess_a_function_from_two_values():
    counts = np.random.default_rng(2).integers(2, size=N)
    with pm.Model(), pytest.raises(ValueError, match="function of 'y' 1 step earlier"):
        pm.Poisson("y", pm.math.exp(pm.Normal("b") * np.log(counts[:-1] + 2)), observed=counts[1:])
        ahead({"b": 1.0})


def test_a_forecast_names_a_lag_that_it_cannot_continue():
    whole = {"x": np.tanh(np.r_[Y, 1.0])}
    for held, data in (np.asarray, None), (np.asarray, whole), (lambda x: pm.Data("x", x), None):
        with pm.Model(), pytest.raises(ValueError, match="function of 'y' 1 step earlier"):
            observe(pm.Normal("b") * held(np.tanh(Y[:-1])))
            ahead({"b": 1.0}, 2, data)
    with pm.Model():  # one step ahead it is known
        observe(pm.Deterministic("mean", pm.Normal("b") * np.tanh(Y[:-1])))
        assert ahead({"b": 1.0}, 1, {"x": np.tanh(Y)})["mean"][0] == np.tanh(Y[-1])
    with pm.Model():  # as the refusal advises
        series = pm.Data("series", Y)
        observe(pm.Deterministic("mean", pm.Normal("b") * pm.math.tanh(series[:-1])), series[1:])
        paths = ahead({"b": 1.0}, samples=5)
    np.testing.assert_allclose(paths["mean"][:, 1:], np.tanh(paths["y"][:, :-1]))
