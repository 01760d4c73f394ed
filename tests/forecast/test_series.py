import numpy as np
import pytest
from scipy import stats

import ppl as pm
from tests.forecast.paths import NOISE, T, ahead, assert_gaussian, autoregression, walk, x, y


@pytest.fixture(autouse=True)
def model():
    with pm.Model() as model:
        yield model


def test_local_level_matches_the_joint_gaussian():
    level = pm.GaussianRandomWalk("level", sigma=0.4, init=pm.Normal.dist(0, 0.4), shape=T)
    pm.Normal("y", level, 0.7, observed=y)
    trace = pm.sample(1000, random_seed=1, progressbar=False)
    result = pm.forecast(trace, 5, random_seed=1)

    cov = walk(np.full(T + 5, 0.4)) + 0.49 * np.eye(T + 5)
    gain = np.linalg.solve(cov[:T, :T], cov[:T, T:]).T
    exact = gain @ y, cov[T:, T:] - gain @ cov[:T, T:]
    assert list(result) == ["level", "y"] and result["y"].shape == (4000, 5)
    assert_gaussian(result["y"], *exact, draws=2000)
    # Each path starts from its own draw.
    assert_gaussian(result["level"] - trace["level"][:, -1:], np.zeros(5), walk([0.4] * 5))
    with pytest.raises(AssertionError):
        assert_gaussian(result["level"], *exact, draws=2000)


def test_uncertain_drift_widens_the_forecast():
    pm.GaussianRandomWalk("y", mu=pm.Normal("drift", 0, 1), sigma=2.0, observed=y[:6])
    trace = pm.sample(1000, random_seed=1, progressbar=False)
    variance, k = 1 / (1 + 5 / 4), np.arange(1, 7)
    mean = y[5] + k * variance * (y[5] - y[0]) / 4
    paths = pm.forecast(trace, 6, random_seed=1)["y"]
    assert_gaussian(paths, mean, walk([2.0] * 6) + variance * np.outer(k, k), draws=1500)


@pytest.mark.parametrize("observed", [True, False])
def test_autoregression(observed):
    where = {"observed": y} if observed else {"shape": T}
    pm.AR("y", pm.Normal("rho", shape=3), sigma=0.5, constant=True, **where)
    paths = ahead({"rho": [1, 0.5, -0.3]} | ({} if observed else {"y": y}))["y"]
    assert_gaussian(paths, *autoregression(y, [0.5, -0.3], 0.5, np.ones(4)))


def test_ar1_with_a_gap_at_its_end():
    pm.AR1("y", pm.Uniform("k", -1, 1), 4.0, observed=np.r_[y, np.nan])
    paths = ahead({"k": 0.8, "y_missing": [9.0]})["y"]
    assert_gaussian(paths, *autoregression([9.0], [0.8], 0.5, np.zeros(4)))


def test_several_series_with_parameters_that_vary_in_time():
    scale = pm.Data("scale", np.exp(x[1:, None]))
    pm.GaussianRandomWalk("y", mu=pm.Normal("mu", shape=3), sigma=scale, observed=NOISE)
    scales, mu = np.array([1.0, 3.0, 0.5, 2.0]), np.array([1.0, 0.0, -2.0])
    paths = ahead({"mu": mu}, data={"scale": scales[:, None]})["y"]
    mean = NOISE[-1] + np.arange(1, 5)[:, None] * mu
    assert_gaussian(paths, mean, np.kron(walk(scales), np.eye(3)))


def test_multivariate_walk_under_multivariate_noise():
    cov = np.array([[1, 0.6], [0.6, 2]])
    level = pm.MvGaussianRandomWalk("level", cov=cov, shape=(T, 2))
    pm.MvNormal("y", level, cov=cov / 2, observed=NOISE[:, :2])
    paths = ahead({"level": NOISE[:, 1:]})["y"]
    assert_gaussian(paths, np.tile(NOISE[-1, 1:], 4), np.kron(walk([1] * 4) + np.eye(4) / 2, cov))


def test_diffusion_with_a_predictor():
    speed, level = pm.HalfNormal("speed"), pm.Data("level", x[1:])
    pm.EulerMaruyama("y", 0.25, lambda y, level: (speed * (level - y), 2.0), (level,), observed=y)
    future = np.array([3.0, -1.0, 0.0, 5.0])
    paths = ahead({"speed": 2.0}, data={"level": future})["y"]
    assert_gaussian(paths, *autoregression(y, [0.5], 1.0, future / 2))


def garch_variances(returns, first=1.0):
    variances = [first]
    for value in returns:
        variances.append(0.2 + 0.3 * value**2 + 0.6 * variances[-1])
    return np.array(variances)


def assert_garch(paths, variance):
    """Shocks are independent standard normals once the exact variances are divided out."""
    variances = np.array([garch_variances(path[:-1], variance) for path in paths])
    assert_gaussian(paths / np.sqrt(variances), np.zeros(4), np.eye(4))
    return variances


@pytest.mark.parametrize("length", [T, 200])
def test_garch_goes_on_from_its_last_variance(length):
    returns = np.resize(3 * x, length)
    r = pm.GARCH11("r", pm.HalfNormal("omega"), 0.3, 0.6, 1.0, observed=returns)
    pm.Deterministic("volatility", r.distribution.get_volatility(r))
    result = ahead({"omega": 0.2})
    variances = assert_garch(result["r"], garch_variances(returns)[-1])
    np.testing.assert_allclose(result["volatility"] ** 2, variances)


@pytest.mark.parametrize("held", [np.asarray, lambda values: pm.Data("returns", values)])
def test_scan_is_fed_the_forecast_observations(held):
    omega, returns = pm.HalfNormal("omega"), held(3 * x)
    variance = pm.scan(lambda r, last: omega + 0.3 * r**2 + 0.6 * last, returns[:-1], 1.0)
    pm.Normal("first", 0, 1, observed=returns[0])
    pm.Normal("r", 0, pm.math.sqrt(variance), observed=returns[1:])
    result = ahead({"omega": 0.2})
    assert list(result) == ["r"]
    assert_garch(result["r"], garch_variances(3 * x)[-1])


def test_scan_over_all_observations_that_is_then_shifted():
    omega = pm.HalfNormal("omega")
    variance = pm.scan(lambda square, last: omega + 0.3 * square + 0.6 * last, x**2, 1.0)
    pm.Normal("r", 0, pm.math.concatenate([[1.0], variance[:-1]]) ** 0.5, observed=x)
    assert_garch(ahead({"omega": 0.2})["r"], garch_variances(x)[-1])


def test_arma_by_scan():
    phi, theta = pm.Normal("phi"), pm.Normal("theta")
    mean = pm.scan(lambda last, guess: phi * last + theta * (last - guess), y[:-1], 0.0)
    pm.Normal("y", mean, 0.5, observed=y[1:])
    guess = 0.0
    for last in y:
        guess = 0.7 * last + 0.4 * (last - guess)
    weights = np.r_[1, 1.1 * 0.7 ** np.arange(3)]
    response = 0.5 * sum(w * np.eye(4, k=-lag) for lag, w in enumerate(weights))
    paths = ahead({"phi": 0.7, "theta": 0.4})["y"]
    assert_gaussian(paths, guess * 0.7 ** np.arange(4), response @ response.T)


def test_latent_scan_with_two_lags():
    first = {"initial": np.zeros(2), "taps": [-1, -2]}
    h = pm.scan(lambda z, a, b: 0.5 * a - 0.3 * b + 2 * z, pm.Normal("z", shape=T), first)
    pm.Poisson("n", pm.math.exp(pm.Deterministic("h", h) / 10), observed=np.ones(T))
    past = [0.0, 0.0]
    for z in x:
        past.append(0.5 * past[-1] - 0.3 * past[-2] + 2 * z)
    result = ahead({"z": x})
    assert_gaussian(result["h"], *autoregression(past, [0.5, -0.3], 2.0, np.zeros(4)))
    assert result["n"].dtype == np.int64


WRITTEN_WALKS = {
    "cumsum": lambda z: 1 + pm.math.cumsum(2 * z),
    "first apart": lambda z: pm.math.concatenate([[1.0], 1 + 2 * z.cumsum()])[1:],
    "inside": lambda z: pm.math.concatenate([[1.0], 2 * z]).cumsum()[1 : T + 1],
    "cumprod": lambda z: 1 + pm.math.log(pm.math.cumprod(pm.math.exp(2 * z))),
    "assigned": lambda z: pm.math.set_subtensor(pm.math.ones(T + 1)[1:], 2 * z).cumsum()[1:],
    "columns": lambda z: 1 + pm.math.stack([z, z], axis=1).cumsum(axis=0) @ np.ones(2),
}


@pytest.mark.parametrize("written", WRITTEN_WALKS.values(), ids=WRITTEN_WALKS)
def test_walk_written_by_hand(written):
    pm.Normal("y", written(pm.Normal("z", shape=T)), 1, observed=y)
    assert_gaussian(ahead({"z": x})["y"], np.full(4, 1 + 2 * x.sum()), walk([2] * 4) + np.eye(4))


def test_summaries_of_the_past_keep_their_fitted_values():
    level, price = pm.GaussianRandomWalk("level", shape=T), pm.Data("price", x)
    pm.Normal("y", level - level.mean() + (price - price.mean()) / price.std(), 1, observed=y)
    paths = ahead({"level": y}, data={"price": [1, 2, 3, 4]})["y"]
    mean = y[-1] - y.mean() + (np.arange(1, 5) - x.mean()) / x.std()
    assert_gaussian(paths, mean, walk([1] * 4) + np.eye(4))


def test_trend_whose_slope_is_a_walk_and_time_on_the_last_axis():
    slope = pm.GaussianRandomWalk("slope", sigma=0.5, shape=T)
    level = pm.GaussianRandomWalk("level", mu=slope[:-1], sigma=0.2, shape=T)
    pm.Normal("y", np.array([[1.0], [-1.0], [2.0]]) * level, 1e-6, observed=NOISE.T)
    paths = ahead({"slope": x, "level": y})["y"]
    sums = np.tri(4, k=-1)
    assert paths.shape[1:] == (4, 3)
    cov = sums @ walk([0.5] * 4) @ sums.T + walk([0.2] * 4)
    assert_gaussian(paths[..., 2] / 2, y[-1] + x[-1] * np.arange(1, 5), cov)


@pytest.mark.parametrize("listed", [False, True])
def test_hidden_markov_starts_from_the_filtered_state(listed):
    P, mu = np.array([[0.9, 0.1], [0.3, 0.7]]), np.array([-1.0, 1.5])
    means = pm.Normal("mu", shape=2)
    emission = [pm.Normal.dist(m, 1) for m in means] if listed else pm.Normal.dist(means, 1)
    pm.HiddenMarkov("y", P, emission, observed=np.r_[x, 1.2])
    chances = np.full(2, 0.5)
    for value in np.r_[x, 1.2]:
        chances = chances * stats.norm.pdf(value, mu)
        chances = chances / chances.sum() @ P
    powers = [np.linalg.matrix_power(P, k) for k in range(4)]
    mean = np.array([chances @ power @ mu for power in powers])
    products = [
        [chances @ powers[min(i, j)] * mu @ powers[abs(i - j)] @ mu for i in range(4)]
        for j in range(4)
    ]
    assert_gaussian(ahead({"mu": mu})["y"], mean, products + np.eye(4) - np.outer(mean, mean))


def test_hidden_markov_with_moves_and_emissions_that_vary_in_time():
    flip = pm.Data("flip", np.zeros(T))[:, None, None]
    P = flip * (1 - np.eye(2)) + (1 - flip) * np.eye(2)
    rates = pm.Data("size", np.ones(T))[:, None] * pm.HalfNormal("rate", shape=2)
    pm.HiddenMarkov("n", P, pm.Poisson.dist(rates), observed=np.full(T, 50))
    data = {"flip": [0, 1, 0, 1], "size": [1, 1, 5, 2]}
    paths = ahead({"rate": [10.0, 50.0]}, data=data)["n"]
    assert_gaussian(paths, [50, 10, 50, 100], np.diag([50.0, 10, 50, 100]))


def test_composite_observations_follow_the_series():
    level = pm.GaussianRandomWalk("level", mu=3.0, sigma=1e-9, shape=T)
    parts = pm.Normal.dist(level[:, None] + [-1.0, 1.0], 1e-9, shape=(T, 2))
    pm.Mixture("mixed", [0.5, 0.5], parts, observed=y)
    pm.Censored("capped", pm.Normal.dist(level, 1e-9), None, 7.0, observed=np.zeros(T))
    pm.DensityDist(
        "custom", level, logp=lambda v, m: -((v - m) ** 2), observed=y,
        random=lambda m, rng, size: m + np.zeros(size),
    )  # fmt: skip
    result = ahead({"level": np.zeros(T)}, samples=20)
    np.testing.assert_allclose(np.abs(result["mixed"] - [3, 6, 9, 12]), 1, atol=1e-6)
    np.testing.assert_allclose(result["capped"] - [3, 6, 7, 7], 0, atol=1e-6)
    np.testing.assert_allclose(result["custom"] - [3, 6, 9, 12], 0, atol=1e-6)


def test_cumulative_sums_that_are_not_over_time_stay():
    level = pm.GaussianRandomWalk("level", shape=T)
    effect = pm.Dirichlet("shares", np.ones(3)).cumsum()[pm.Data("grade", np.arange(T) % 3)]
    cutpoints = pm.HalfNormal("gaps", shape=2).cumsum()
    pm.OrderedLogistic("y", level + effect, cutpoints, observed=np.arange(T) % 3)
    point = {"level": y, "shares": [0.2, 0.3, 0.5], "gaps": [1.0, 1.0]}
    assert list(ahead(point, data={"grade": [0, 2, 1, 1]}, samples=5)) == ["level", "y"]
